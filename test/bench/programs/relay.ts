// The floor: the least that a Node program can do for mqtt-load's pairs, and for its share group. It
// knows clients by their ids, and takes each chunk for whole packets of under 128 bytes. It passes a
// chunk on as it is, checks nothing, and goes round Node's streams as the edge does.
import { writeSync } from "node:fs";
import { createServer, Socket } from "node:net";
import { jetstreamManager } from "@nats-io/jetstream";
import { connect } from "@nats-io/transport-node";
import { LOOPBACK } from "../../support/ports.ts";

const [CONNECT, PUBLISH, SUBSCRIBE] = [1, 3, 8];
const [port, natsUrl] = process.argv.slice(2);
const buffer = Buffer.alloc(65_536);
const pubacks = Buffer.alloc(buffer.length, Buffer.of(0x40, 2, 0, 0));
const subscribers: number[] = [];
/** Of the share group. While it has any, every message is for it. */
let members: number[] = [];
let unstored: [publisher: number, chunk: Buffer][] = [];
let isStoring = false;

const nats = await connect({ servers: natsUrl, noAsyncTraces: true });
const manager = await jetstreamManager(nats);
await manager.streams.add({ name: "floor", max_bytes: 64 * 1024 * 1024 });

function acknowledge(fd: number, chunk: Buffer, size: number): void {
  let end = 0;
  for (let at = 0; at < size; at += 2 + chunk[at + 1]!, end += 4) {
    const idAt = at + 4 + chunk[at + 3]!;
    pubacks[end + 2] = chunk[idAt]!;
    pubacks[end + 3] = chunk[idAt + 1]!;
  }
  writeSync(fd, pubacks, 0, end);
}

/** Group commit: one synced write at a time, of all that came during the last. Nothing reads it back. */
async function storeAndShare(): Promise<void> {
  for (; unstored.length > 0; await new Promise(setImmediate)) {
    const record = unstored;
    unstored = [];
    const chunks = record.map(([, chunk]) => chunk);
    await nats.request("floor", Buffer.concat(chunks));
    for (const [publisher, chunk] of record) acknowledge(publisher, chunk, chunk.length);
    members.forEach((member, turn) => {
      const share = chunks.filter((_, at) => at % members.length === turn);
      if (share.length > 0) writeSync(member, Buffer.concat(share));
    });
  }
  isStoring = false;
}

function serve(handle: { fd: number }): void {
  const { fd } = handle;
  let [pair, isMqtt5] = [0, false];
  const callback = (size: number) => {
    const type = buffer[0]! >> 4;
    if (type === PUBLISH && members.length > 0) {
      unstored.push([fd, Buffer.from(buffer.subarray(0, size))]);
      if (!isStoring) setImmediate(() => void storeAndShare());
      isStoring = true;
    } else if (type === PUBLISH) {
      writeSync(subscribers[pair]!, buffer, 0, size);
      if (buffer[0]! & 2) acknowledge(fd, buffer, size);
    } else if (type === CONNECT) {
      const [, role, index] = /([ps])(\d+)$/.exec(buffer.toString("latin1", 0, size))!;
      [pair, isMqtt5] = [Number(index), buffer[8] === 5];
      if (role === "s") subscribers[pair] = fd;
      writeSync(fd, isMqtt5 ? Buffer.of(0x20, 3, 0, 0, 0) : Buffer.of(0x20, 2, 0, 0));
    } else if (type === SUBSCRIBE) {
      if (buffer.subarray(0, size).includes("$share/")) members.push(fd);
      const body = [buffer[2]!, buffer[3]!, ...(isMqtt5 ? [0] : []), buffer[size - 1]!];
      writeSync(fd, Buffer.of(0x90, body.length, ...body));
    }
    return true;
  };
  new Socket({ handle, onread: { buffer, callback } } as never)
    .setNoDelay()
    .on("error", () => {})
    .on("close", () => (members = members.filter((member) => member !== fd)));
}

const server = createServer();
server.listen({ host: LOOPBACK, port: Number(port), backlog: 65_535 }, () => {
  Reflect.get(server, "_handle").onconnection = (_: number, handle: { fd: number }) =>
    serve(handle);
});
