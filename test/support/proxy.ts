import { once } from "node:events";
import { connect, createServer, type AddressInfo, type Socket } from "node:net";
import { LOOPBACK } from "./ports.ts";

/** A TCP proxy that stands for the network between one process and a server. */
export class TcpProxy {
  readonly host = LOOPBACK;
  bytesFromServer = 0;
  readonly #target: { host: string; port: number };
  readonly #server = createServer({ noDelay: true }, (socket) => this.#accept(socket));
  readonly #sockets = new Set<Socket>();
  #state: "open" | "stalled" | "cut" = "open";
  #delayMs = 0;
  #awaited: { text: string; onSent: () => void } | undefined;

  private constructor(target: { host: string; port: number }) {
    this.#target = target;
  }

  static async start(target: { host: string; port: number }): Promise<TcpProxy> {
    const proxy = new TcpProxy(target);
    await once(proxy.#server.listen(0, LOOPBACK), "listening");
    return proxy;
  }

  get port(): number {
    return (this.#server.address() as AddressInfo).port;
  }

  /** Breaks every connection, losing what was under way, and turns new ones away. */
  cut(): void {
    this.#state = "cut";
    for (const socket of this.#sockets) socket.destroy();
  }

  /** Keeps connections open, but carries nothing. */
  stall(): void {
    this.#state = "stalled";
    for (const socket of this.#sockets) socket.pause();
  }

  /** Adds latency in each direction. */
  delay(delayMs: number): void {
    this.#delayMs = delayMs;
  }

  /** Calls back once, when a client has sent this text and the server does not have it yet. */
  onceSent(text: string, onSent: () => void): void {
    this.#awaited = { text, onSent };
  }

  /** Undoes `cut`, `stall` and `delay`. */
  heal(): void {
    this.#state = "open";
    this.#delayMs = 0;
    for (const socket of this.#sockets) socket.resume();
  }

  async close(): Promise<void> {
    this.cut();
    await once(this.#server.close(), "close");
  }

  #accept(near: Socket): void {
    if (this.#state === "cut") return void near.destroy();
    const far = connect({ host: this.#target.host, port: this.#target.port, noDelay: true });
    near.on("data", (chunk) => {
      const awaited = this.#awaited;
      if (awaited === undefined || !chunk.includes(awaited.text)) return;
      this.#awaited = undefined;
      awaited.onSent();
    });
    this.#carry(near, far);
    this.#carry(far, near);
    far.on("data", (chunk) => (this.bytesFromServer += chunk.length));
  }

  #carry(from: Socket, to: Socket): void {
    // A chain, so that bytes keep their order when the delay changes.
    let carried = Promise.resolve();
    const inTurn = (step: () => void) => {
      const due = this.#delayMs && new Promise((resolve) => setTimeout(resolve, this.#delayMs));
      carried = carried.then(() => due).then(step);
    };
    this.#sockets.add(from);
    from.on("data", (chunk) => inTurn(() => to.write(chunk)));
    from.on("error", () => {}); // "close" follows
    from.on("close", () => {
      this.#sockets.delete(from);
      inTurn(() => to.destroySoon());
    });
    if (this.#state === "stalled") from.pause();
  }
}
