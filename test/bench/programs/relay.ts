// The floor for `fleet`: the least that a Node program can do for that load. It knows mqtt-load's pairs
// by their client ids, and takes each chunk for one packet. It parses, checks, copies and keeps nothing,
// and goes round Node's streams as the edge does.
import { writeSync } from "node:fs";
import { createServer, Socket } from "node:net";
import { LOOPBACK } from "../../support/ports.ts";

const [CONNECT, PUBLISH, SUBSCRIBE] = [1, 3, 8];
const buffer = Buffer.alloc(65_536);
const puback = Buffer.of(0x40, 2, 0, 0);
const subscribers: number[] = [];

function serve(handle: { fd: number }): void {
  const { fd } = handle;
  let [pair, isMqtt5] = [0, false];
  const callback = (size: number) => {
    const type = buffer[0]! >> 4;
    if (type === PUBLISH) {
      writeSync(subscribers[pair]!, buffer, 0, size);
      if (buffer[0]! & 2) {
        const idAt = 4 + buffer[3]!;
        puback[2] = buffer[idAt]!;
        puback[3] = buffer[idAt + 1]!;
        writeSync(fd, puback);
      }
    } else if (type === CONNECT) {
      const [, role, index] = /([ps])(\d+)$/.exec(buffer.toString("latin1", 0, size))!;
      [pair, isMqtt5] = [Number(index), buffer[8] === 5];
      if (role === "s") subscribers[pair] = fd;
      writeSync(fd, isMqtt5 ? Buffer.of(0x20, 3, 0, 0, 0) : Buffer.of(0x20, 2, 0, 0));
    } else if (type === SUBSCRIBE) {
      const body = [buffer[2]!, buffer[3]!, ...(isMqtt5 ? [0] : []), buffer[size - 1]!];
      writeSync(fd, Buffer.of(0x90, body.length, ...body));
    }
    return true;
  };
  new Socket({ handle, onread: { buffer, callback } } as never).setNoDelay().on("error", () => {});
}

const server = createServer();
server.listen({ host: LOOPBACK, port: Number(process.argv[2]), backlog: 65_535 }, () => {
  Reflect.get(server, "_handle").onconnection = (_: number, handle: { fd: number }) =>
    serve(handle);
});
