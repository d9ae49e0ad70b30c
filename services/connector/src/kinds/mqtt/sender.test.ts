import { ReasonCode } from "@dunlin/protocol";
import { expect, test } from "vitest";
import type { Envelope } from "../kind.ts";
import { Lanes } from "../lanes.ts";
import { TopicMap } from "../topic-map.ts";
import type { Client } from "./client.ts";
import { Sender } from "./sender.ts";

/** Sends to a broker that answers each topic with the code given for it. */
async function send(codes: Record<string, number>) {
  const published: string[] = [];
  const publish = async ({ topic }: { topic: string }) => (published.push(topic), codes[topic]);
  const client = { dialect: "3.1.1", window: 2, publish } as unknown as Client;
  const sender = new Sender(new TopicMap({ tenant: "t", prefix: "", stripPrefix: "site", in: [] }));
  const lanes = new Lanes({
    laneOf: () => 0,
    countMax: 10,
    carry: (all) => sender.send(client, all),
  });
  const envelopes = Object.keys(codes).map((level) => ({
    id: level,
    topic: `site/${level}`,
    qos: 1,
  }));
  const outcomes = await lanes.send(envelopes as Envelope[]);
  return { published, kinds: outcomes.map(({ kind }) => kind) };
}

test("all that follows a passing refusal is to be sent again, though the broker took it", async () => {
  const { published, kinds } = await send({ a: ReasonCode.QuotaExceeded, b: 0, c: 0, d: 0 });
  expect(kinds).toEqual(["retry", "retry", "retry", "retry"]);
  expect(published).toEqual(["a", "b"]);
});

test("a final refusal holds up nothing", async () => {
  const { kinds } = await send({
    a: ReasonCode.NotAuthorized,
    b: ReasonCode.NoMatchingSubscribers,
  });
  expect(kinds).toEqual(["refused", "taken"]);
});

test("taking off a prefix cannot reach the far broker's own topics", async () => {
  expect(await send({ "$SYS/broker/uptime": 0 })).toEqual({ published: [], kinds: ["refused"] });
});
