// MQTT 3.1.1 at QoS 1 in plain bytes, for loads under which the test client would take a whole core.
import { once } from "node:events";
import { connect, type Socket } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { connectBytes, encode, greet } from "../overload/raw.ts";
import { LOOPBACK } from "../support/ports.ts";

const WINDOW = 1000;
const PUBACK_BYTES = 4;

export interface Burst {
  readonly count: number;
  readonly topicOf: (index: number) => string;
  readonly payload: Buffer;
  readonly retain?: boolean;
  readonly eachSecond?: number;
}

async function open({ port }: { port: number }): Promise<Socket> {
  const socket = connect({ port, host: LOOPBACK, noDelay: true });
  await once(socket, "connect");
  return socket;
}

/** Resolves when all are acknowledged. */
export async function publishQuickly(edge: { port: number }, burst: Burst): Promise<void> {
  const { count, topicOf, payload, retain = false, eachSecond = Infinity } = burst;
  const socket = await greet(await open(edge), "");
  let acknowledged = 0;
  socket.on("data", (chunk) => (acknowledged += chunk.length / PUBACK_BYTES)).resume();
  const startedAtMs = performance.now();
  for (let sent = 0; acknowledged < count; await sleep(2)) {
    if (socket.destroyed)
      throw new Error(`The publisher was closed after ${acknowledged} messages`);
    const due = ((performance.now() - startedAtMs) * eachSecond) / 1000;
    const packets = [];
    for (; sent < Math.min(count, due, acknowledged + WINDOW); sent++) {
      const [topic, messageId] = [topicOf(sent), (sent % 0xffff) + 1];
      packets.push(
        encode({ cmd: "publish", topic, payload, qos: 1, messageId, dup: false, retain }),
      );
    }
    if (packets.length > 0) socket.write(Buffer.concat(packets));
  }
  socket.end();
}

/** Resumes a session, and acknowledges so many messages. Each packet must be under 128 bytes. */
export async function receiveQuickly(edge: { port: number }, clientId: string, count: number) {
  const socket = await open(edge);
  socket.write(connectBytes(clientId, { clean: false }));
  let rest = Buffer.alloc(0);
  for await (const chunk of socket.iterator({ destroyOnReturn: false })) {
    const bytes = Buffer.concat([rest, chunk]);
    const answers: number[] = [];
    let at = 0;
    for (
      ;
      at + 2 <= bytes.length && at + 2 + bytes[at + 1]! <= bytes.length;
      at += 2 + bytes[at + 1]!
    ) {
      if (bytes[at]! >> 4 !== 3) continue; // CONNACK
      const idAt = at + 4 + bytes.readUInt16BE(at + 2);
      answers.push(0x40, 2, bytes[idAt]!, bytes[idAt + 1]!);
    }
    rest = bytes.subarray(at);
    socket.write(Buffer.from(answers));
    if ((count -= answers.length / PUBACK_BYTES) <= 0) return void socket.end();
  }
  throw new Error(`The subscriber was closed with ${count} messages to go`);
}
