import { expect, test } from "vitest";
import { createMessage } from "@dunlin/protocol";
import { systemRandom } from "@dunlin/runtime";
import { ExactlyOnce } from "./exactly-once.ts";
import { Origins } from "./origins.ts";

const messageOf = (payload: string) =>
  createMessage({ topic: "t", payload, qos: 2, retain: false }, 0);

/** Refuses a message under id 7, and resumes the session on another edge. */
function refuseAndResume(wasRouted: boolean) {
  const before = new ExactlyOnce(new Origins(systemRandom), { routed: [], unrouted: [] });
  const message = messageOf("first");
  const origin = before.admit(7, message)!;
  before.onRefused({ packetId: 7, message, wasRouted }, origin, true);
  return { origin, after: new ExactlyOnce(new Origins(systemRandom), before.checkpoint().state) };
}

test.for([
  ["P3 the resend of a refused message that some may have keeps its origin", true, "first", true],
  ["P2 another message under that id gets a new one", true, "second", false],
  ["a refusal that came before routing is forgotten", false, "first", false],
] as const)("%s", ([, wasRouted, payload, isSame]) => {
  const { origin, after } = refuseAndResume(wasRouted);

  expect(after.admit(7, messageOf(payload))!.series === origin.series).toBe(isSame);
});

test("P3 a resend that is refused before routing still keeps its origin", () => {
  const { origin, after } = refuseAndResume(true);
  const message = messageOf("first");
  after.onRefused({ packetId: 7, message, wasRouted: false }, after.admit(7, message)!, true);

  expect(after.admit(7, message)).toMatchObject({ series: origin.series, number: origin.number });
});
