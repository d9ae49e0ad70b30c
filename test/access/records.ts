import { connect } from "node:net";
import { Duplex } from "node:stream";
import { onTestFinished } from "vitest";
import { LOOPBACK } from "../support/ports.ts";

const HEADER_BYTES = 5;

/** A socket to run TLS over, and the size of each record that has come on it. */
export function watchRecords(port: number): { socket: Duplex; sizes: number[] } {
  const raw = connect({ host: LOOPBACK, port });
  onTestFinished(() => void raw.destroy());
  // Given the plain socket, TLS would read its descriptor directly, unseen.
  const socket = new Duplex({
    read: () => undefined,
    write: (chunk, _, done) => raw.write(chunk, done),
  });
  const sizes: number[] = [];
  let unread = Buffer.alloc(0);
  raw.on("data", (chunk: Buffer) => {
    unread = Buffer.concat([unread, chunk]);
    while (unread.length >= HEADER_BYTES) {
      const size = HEADER_BYTES + unread.readUInt16BE(3);
      if (size > unread.length) break;
      sizes.push(size);
      unread = unread.subarray(size);
    }
    socket.push(chunk);
  });
  return { socket, sizes };
}
