// Devices send one small packet for each system call, and Node's streams then cost nearly as much as
// the kernel does. This socket goes round them. It is the one place that uses undocumented parts of
// Node, whose servers cannot give a socket `onread` or tell its file descriptor. For the same reason
// a connection goes to a worker as a bare handle, as it does in `node:cluster`.
import { once } from "node:events";
import { writeSync } from "node:fs";
import { connect, createServer, Socket, type Server, type SocketConstructorOpts } from "node:net";
import { listen } from "@dunlin/runtime";

const CHECK_MS_MAX = 5000;
const READ_BYTES = 64 * 1024;
/** Chunks up to this size wait for the end of the turn. A larger one is already a batch of packets. */
const WAITING_CHUNK_BYTES_MAX = 256;
/** With more waiting, the first would have left the CPU's cache before they were handled. */
const WAITING_CHUNKS_MAX = 64;

/** A connection that nothing reads yet. */
export interface Handle {
  /** Negative on Windows, whose sockets are not files. */
  readonly fd: number;
  close(): void;
}

interface ServerHandle {
  onconnection: (this: ServerHandle, status: number, handle: Handle) => void;
}

const directServers = new WeakSet<Server>();

/** Makes a server's connections direct sockets from now on. One that has a port must be listening. */
export function acceptDirectly(server: Server): void {
  directServers.add(server);
  if (server.listening) takeHandles(server, (handle) => acceptHandle(server, handle));
}

/** Gives a server a connection, as if it had accepted that itself. */
export function acceptHandle(server: Server, handle: Handle): Socket {
  const { allowHalfOpen } = server as Server & SocketConstructorOpts;
  const socket = directServers.has(server)
    ? new DirectSocket(handle)
    : new Socket({ handle, allowHalfOpen } as SocketConstructorOpts);
  server.emit("connection", socket.setNoDelay());
  return socket;
}

/** Of a socket from a server that has `pauseOnConnect`. */
export function handleOf(socket: Socket): Handle {
  return (socket as unknown as { _handle: Handle })._handle;
}

/** Why direct sockets do not work on this Node, if they do not. It tries one, over loopback. */
export async function directSocketProblem(server = createServer()): Promise<string | undefined> {
  const signal = AbortSignal.timeout(CHECK_MS_MAX);
  const sockets: Socket[] = [];
  const track = (socket: Socket): Socket => {
    sockets.push(socket);
    return socket.on("error", (error) => server.emit("error", error));
  };
  try {
    const port = await listen(server, "127.0.0.1", 0, "port");
    server
      .on("error", () => {})
      .on("connection", (socket) =>
        track(socket).destroy(new Error("Node kept the connection's handle")),
      );
    takeHandles(server, (handle) => server.emit("handle", handle));
    const client = track(connect(port, "127.0.0.1"));
    const [handle] = (await once(server, "handle", { signal })) as [Handle];
    if (typeof handle.fd !== "number") return "a handle has no file descriptor";
    const direct = track(new DirectSocket(handle));
    for (const [from, to] of [
      [direct, client],
      [client, direct],
    ] as const) {
      from.write(Buffer.from("check"));
      const [chunk] = (await once(to, "data", { signal })) as [Buffer];
      if (String(chunk) !== "check") return "the bytes that arrived are not those that were sent";
    }
    return undefined;
  } catch (error) {
    return String(error);
  } finally {
    for (const socket of sockets) socket.destroy();
    server.close();
  }
}

function takeHandles(server: Server, take: (handle: Handle) => void): void {
  const listening = (server as unknown as { _handle: ServerHandle })._handle;
  const reportFailure = listening.onconnection.bind(listening);
  listening.onconnection = (status, handle) =>
    status === 0 ? take(handle) : reportFailure(status, handle);
}

/** Plain TCP. Small chunks are slices of Node's shared pool, so whoever keeps many must copy them. */
class DirectSocket extends Socket {
  static readonly #readBuffer = Buffer.allocUnsafeSlow(READ_BYTES);
  static #waiting: DirectSocket[] = [];

  readonly #fd: number;
  #chunk: Buffer | undefined;
  /**
   * False while the PROXY stage may own the socket. That stage calls unshift(), which fails after
   * "end", so until the first write no chunk waits.
   */
  #hasWritten = false;

  constructor(handle: Handle) {
    const onread = { buffer: DirectSocket.#readBuffer, callback: DirectSocket.#onRead };
    super({ handle, onread } as SocketConstructorOpts);
    this.#fd = handle.fd;
  }

  /** Straight to the kernel. Only what that does not take goes through the stream. */
  override write(bytes: Buffer): boolean {
    this.#hasWritten = true;
    const canSkipStream = this.#fd >= 0 && this.writable && this.writableLength === 0;
    const written = canSkipStream ? tryWrite(this.#fd, bytes) : 0;
    return written === bytes.length || super.write(bytes.subarray(written));
  }

  /** With `onread`, Node pushes only the end. Delay it until a waiting chunk has been answered. */
  override push(end: null): boolean {
    setImmediate(() => super.push(end));
    return false;
  }

  static #onRead(this: DirectSocket, size: number): boolean {
    const chunk = Buffer.allocUnsafe(size);
    DirectSocket.#readBuffer.copy(chunk, 0, 0, size);
    if (this.#chunk !== undefined) DirectSocket.#emitWaiting();
    if (size > WAITING_CHUNK_BYTES_MAX || !this.#hasWritten) {
      this.emit("data", chunk);
    } else {
      this.#chunk = chunk;
      const count = DirectSocket.#waiting.push(this);
      if (count === 1) setImmediate(DirectSocket.#emitWaiting);
      else if (count === WAITING_CHUNKS_MAX) DirectSocket.#emitWaiting();
    }
    return true;
  }

  /** A turn's small chunks are handled together, while the code for that is in the CPU's cache. */
  static #emitWaiting(this: void): void {
    const sockets = DirectSocket.#waiting;
    DirectSocket.#waiting = [];
    for (const socket of sockets) {
      const chunk = socket.#chunk;
      socket.#chunk = undefined;
      socket.emit("data", chunk);
    }
  }
}

function tryWrite(fd: number, bytes: Buffer): number {
  try {
    return writeSync(fd, bytes);
  } catch {
    // The socket is full or broken. The stream then waits for room, or reports the error.
    return 0;
  }
}
