import { expect, test } from "vitest";
import { SESSION_MS_MAX, TlsSessions } from "./tls-sessions.ts";

function edgesWith(...serverKeys: string[]) {
  const clock = { nowMs: 0 };
  const edges = serverKeys.map((key) => new TlsSessions(key, () => clock.nowMs));
  const notices: Buffer[] = [];
  for (const edge of edges) edge.broadcast = (sealed) => notices.push(sealed);
  /** The distinct ticket keys, once every notice has arrived. */
  const settle = () => {
    for (const edge of edges) edge.announce();
    for (let sealed; (sealed = notices.shift());) for (const edge of edges) edge.receive(sealed);
    return [...new Set(edges.map((edge) => edge.ticketKeys().toString("hex")))];
  };
  return { clock, settle };
}

test("edges agree on ticket keys, and on new ones in each period", () => {
  const { clock, settle } = edgesWith("key", "key", "key");
  const first = settle();
  clock.nowMs = SESSION_MS_MAX - 1;
  expect(settle()).toEqual(first);
  clock.nowMs++;
  const second = settle();

  expect([first.length, second.length]).toEqual([1, 1]);
  expect(second).not.toEqual(first);
});

test("the server's key is needed for the ticket keys, and does not give them away", () => {
  expect(edgesWith("key", "another").settle()).toHaveLength(2);
  expect(edgesWith("key").settle()).not.toEqual(edgesWith("key").settle());
});
