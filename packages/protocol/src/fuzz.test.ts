import fc from "fast-check";
import { expect, test } from "vitest";
import { ByteWriter } from "./byte-writer.ts";
import { decodeMessage, encodeMessage } from "./message-codec.ts";
import type { Message } from "./message.ts";
import { PacketEncoder } from "./packet-encoder.ts";
import {
  anyChunking,
  bytes,
  chunksOf,
  CONNECT,
  connectOf,
  errorOf,
  messageOf,
  NOW_MS,
  oracleDecode,
  Recorder,
  SEEDED,
} from "./packets.testing.ts";

const PROPERTIES = "01 01 02 00000009 03 'type' 08 'reply' 09 'data' 26 'k' 'é'";

const CONVERSATIONS = [
  `10 {'MQTT' 04 ee 003c 'id' 'will' 'gone' 'user' 'secret'} 82 {0001 'a/+' 01 '$share/g/#' 02}
   30 {'a/é' 0102} 3b {'a/b' 0002 03} 40 {0001} 50 {0002} 62 {0003} 70 {0004} a2 {0005 'a/+'}
   c0 {} e0 {}`,
  `10 {'MQTT' 05 06 003c {11 00000009 21 000a 27 00001000 22 0002} 'id'
   {18 00000001 ${PROPERTIES}} 'will' 'gone'} 82 {0001 {0b 07} 'a/#' 2d}
   34 {'a/é' 0002 {${PROPERTIES}} 01} 30 {'b' {23 0001}} 30 {'' {23 0001 ${PROPERTIES}} 02}
   40 {0001 10 {1f 'why'}} 62 {0002 92} a2 {0003 {26 'k' 'v'} 'a/#'} e0 {04 {11 00000001}}`,
].map(bytes);

/** One of the samples with a few bytes replaced, inserted or removed; or plain noise. */
function damaged(samples: Buffer[]): fc.Arbitrary<Buffer> {
  const anyByte = fc.oneof(fc.nat(0xff), fc.nat(0x2a));
  const edit = fc.tuple(
    fc.noBias(fc.nat(9999)),
    fc.constantFrom(0, 1, 1),
    fc.array(anyByte, { maxLength: 1 }),
  );
  const edited = fc
    .tuple(fc.constantFrom(...samples), fc.array(edit, { minLength: 1, maxLength: 3 }))
    .map(([sample, edits]) => {
      const data = [...sample];
      for (const [at, removed, added] of edits) data.splice(at % data.length, removed, ...added);
      return data;
    });
  return fc
    .oneof({ arbitrary: edited, weight: 9 }, fc.array(anyByte))
    .map((data) => Buffer.from(data));
}

function play(chunks: Buffer[]): { client: Recorder; problem: string | undefined } {
  const client = new Recorder();
  client.afterCall = () => client.stream.accept(0, NOW_MS);
  const error = errorOf(() => chunks.forEach((chunk) => client.send(chunk)));
  if (error !== undefined) client.stream.refusal(error);
  return { client, problem: error?.message };
}

const encoder = new PacketEncoder(connectOf(CONNECT[5]), 0);

/** Whatever was let in must be fit to store and to pass on. */
function expectDeliverable(message: Message): void {
  const writer = new ByteWriter();
  encoder.publish(
    writer,
    decodeMessage(encodeMessage(message)),
    0,
    false,
    0,
    false,
    [],
    NOW_MS + 2000,
  );
  const [packet] = oracleDecode(writer.take(), 5);
  expect(packet).toMatchObject({ topic: message.topic, payload: message.payload });
}

test("the samples are valid before they are damaged", () => {
  for (const conversation of CONVERSATIONS) {
    expect(play([conversation]).client.names.at(-1)).toBe("onDisconnect");
  }
});

test("damaged packets raise only protocol errors, and the same one however they are cut up", () => {
  fc.assert(
    fc.property(damaged(CONVERSATIONS), anyChunking, (data, sizes) => {
      const whole = play([data]);
      const pieces = play(chunksOf(data, sizes));
      expect([pieces.problem, pieces.client.names]).toEqual([whole.problem, whole.client.names]);
      pieces.client.messages.forEach(expectDeliverable);
    }),
    { ...SEEDED, numRuns: 5000 },
  );
});

test("a damaged record is refused, or else is a message that encodes to the same bytes", () => {
  const records = ["30 {'a/b' {} 01}", `33 {'é' 0001 {${PROPERTIES}} 0102}`].map((packet) =>
    encodeMessage(messageOf(packet)),
  );
  fc.assert(
    fc.property(damaged(records), (data) => {
      if (errorOf(() => decodeMessage(data)) !== undefined) return;
      expect(encodeMessage(decodeMessage(data))).toEqual(data);
      expectDeliverable(decodeMessage(data));
    }),
    { ...SEEDED, numRuns: 5000 },
  );
});
