import { decodeMessage } from "@dunlin/protocol";
import { DRAINING, type ArrivalOutcome, type EncodedArrival } from "@dunlin/wire";
import { expect, test } from "vitest";
import { Inbound } from "./inbound.ts";
import { fakeRuntime } from "./rig.testing.ts";

/** The edge gives these answers in turn, each after 10 ms. A message's topic is its first letter. */
function setUp(...answers: (ArrivalOutcome[] | typeof DRAINING)[]) {
  const { clock, scope, tally } = fakeRuntime();
  const asked: { pick: number; texts: string[] }[] = [];
  const settled: string[] = [];
  const textOf = ({ message }: EncodedArrival) =>
    decodeMessage(Buffer.from(message, "base64")).payload.toString();
  async function callAny(_role, pick: number, _name, { arrivals }) {
    asked.push({ pick, texts: arrivals.map(textOf) });
    await scope.sleep(10);
    return answers.shift();
  }
  const deps = {
    scope,
    tally,
    connector: "n",
    servesAllTenants: false,
    mesh: { callAny } as never,
  };
  const inbound = new Inbound(deps);
  function publish(...texts: string[]) {
    for (const text of texts) {
      const fields = {
        topic: text[0]!,
        payload: Buffer.from(text),
        qos: 1,
        retain: false,
      } as const;
      inbound.publish({ ...fields, tenant: "t", traceparent: undefined }).then(
        () => settled.push(text),
        () => settled.push(`${text} rejected`),
      );
    }
  }
  return { clock, deps, inbound, asked, settled, publish, counts: tally.counts };
}

test("the far side hears only after the edge has, and one batch waits for the last", async () => {
  const { clock, asked, settled, publish } = setUp(DRAINING, ["published"], ["published"]);
  publish("a1");
  await clock.advance(5);
  publish("a2");
  await clock.advance(50);
  expect(settled).toEqual([]);
  await clock.advance(1000);
  expect(settled).toEqual(["a1", "a2"]);
  expect(asked.map(({ texts }) => texts)).toEqual([["a1"], ["a1"], ["a2"]]);
  expect(asked[1]!.pick).toBe(asked[0]!.pick + 1);
});

test("what a full store refuses goes again, with what followed it on its topic", async () => {
  const { clock, asked, settled, publish } = setUp(
    ["store-full", "published", "published"],
    ["published", "published"],
  );
  publish("a1", "b1", "a2");
  await clock.advance(1000);
  expect(asked[1]!.texts).toEqual(["a1", "a2"]);
  expect(settled).toEqual(["b1", "a1", "a2"]);
});

test("what can never be published is counted, and blocks nothing", async () => {
  const { clock, settled, publish, counts } = setUp([{ problem: "too large" }, "published"]);
  publish("#1", "a1", "a2");
  await clock.advance(1000);
  expect(settled).toEqual(["#1", "a1", "a2"]);
  expect(counts).toMatchObject({ discarded: 2, received: 1 });
});

test("a stop lets the batch under way end, and leaves the rest to the far side", async () => {
  const { clock, inbound, settled, publish } = setUp(["published"]);
  publish("a1");
  await clock.advance(5);
  publish("a2");
  inbound.stop();
  await clock.advance(1000);
  expect(settled).toEqual(["a2 rejected", "a1"]);
});

test.for([
  ["its own connector waits", false, [["a1"], ["a1"], ["b1"]], 0],
  ["a connector for all tenants discards, and goes on", true, [["a1"], ["b1"]], 1],
] as const)("for a tenant at its limit, %s", async ([, servesAllTenants, batches, discarded]) => {
  const { clock, deps, asked, publish, counts } = setUp(
    ["tenant-full"],
    ["published"],
    ["published"],
  );
  deps.servesAllTenants = servesAllTenants;
  publish("a1");
  await clock.advance(5);
  publish("b1");
  await clock.advance(1000);
  expect(asked.map(({ texts }) => texts)).toEqual(batches);
  expect(counts.discarded).toBe(discarded);
});
