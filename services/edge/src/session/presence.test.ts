import { ReasonCode } from "@dunlin/protocol";
import { deferred } from "@dunlin/runtime";
import { expect, test } from "vitest";
import { Tenant } from "../tenants/tenants.ts";
import { Presence, type PresenceDeps } from "./presence.ts";

function rig(isWanted: boolean, published = Promise.resolve<ReasonCode>(ReasonCode.Success)) {
  const all = new Map(["a", "b"].map((name) => [name, new Tenant(name)]));
  const seen = { nowMs: 0, questions: 0, events: 0, drops: 0, subjects: new Set<string>() };
  const presence = new Presence({
    clock: { nowMs: () => seen.nowMs, monotonicMs: () => seen.nowMs } as PresenceDeps["clock"],
    tenants: { all, get: (name) => all.get(name)! },
    matchers: { hasFilterUnder: async () => (seen.questions++, isWanted) },
    connectorRoutes: { hasFilterUnder: () => false },
    publisher: { publishOwn: () => (seen.events++, published) },
    drops: {
      count: () => expect.unreachable(),
      countNamed: (_, subject) => (seen.drops++, void seen.subjects.add(JSON.stringify(subject))),
    },
    topicLevelsMax: 64,
  });
  const fail = (tenant: string, id: number) =>
    presence.connectFailed({
      clientId: `c${id}`,
      identity: { tenant },
      connection: { id: "" },
      address: undefined,
      reason: "AUTHORIZATION_FAILED",
    });
  const flood = async (tenant: string, count: number) => {
    for (let id = 0; id < count; id++) await fail(tenant, id);
  };
  return { presence, seen, fail, flood };
}

test("with no listener, failed connects cost one question, until a filter for them changes", async () => {
  const { presence, seen, flood } = rig(false);
  await flood("a", 500);
  for (const filter of ["#", "$aws/things/#", "$aws/events/presence/connected/+"]) {
    presence.onRouteChange("a", filter);
  }
  await flood("a", 1);
  expect(seen).toMatchObject({ questions: 1, events: 0, drops: 0 });
  presence.onRouteChange("a", "$aws/+/presence/#");
  await flood("a", 1);
  expect(seen.questions).toBe(2);
});

test("a flood gets 100 events a second, and takes none from another tenant", async () => {
  const { seen, flood } = rig(true);
  await flood("a", 500);
  expect([seen.events, seen.drops, seen.subjects.size]).toEqual([100, 400, 1]);
  await flood("b", 1);
  seen.nowMs += 1000;
  await flood("a", 500);
  expect([seen.events, seen.drops]).toEqual([201, 800]);
});

test("while events cannot be published, no more than 1,000 wait", async () => {
  const published = deferred<ReasonCode>();
  const { seen, fail } = rig(true, published.promise);
  const waiting = [];
  for (let id = 0; id < 1200; id++, seen.nowMs += 1000) {
    waiting.push(fail("a", id));
    await new Promise(setImmediate);
  }
  expect([seen.events, seen.drops]).toEqual([1000, 200]);
  published.resolve(ReasonCode.Success);
  await Promise.all(waiting);
  await fail("a", 0);
  expect(seen.events).toBe(1001);
});
