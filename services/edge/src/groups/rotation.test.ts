import fc from "fast-check";
import { expect, test } from "vitest";
import { createMessage, type QoS } from "@dunlin/protocol";
import { keys, type GroupMember } from "@dunlin/wire";
import { Rotation, type MemberState } from "./rotation.ts";

const WINDOW = 2;
const MAY_READ = { mayReceive: () => true, reload() {} };

function offer(qos: QoS, publisher = 0, declined?: Set<MemberState>) {
  return {
    message: createMessage({ topic: "a", payload: "", qos, retain: false }, 0),
    publisher,
    declined,
  };
}

function member(id: number, more: Partial<GroupMember> = {}): GroupMember {
  const options = { qos: 2, retainAsPublished: false, subscriptionId: 0 } as const;
  return {
    id,
    session: keys.session("t", `c${id}`),
    window: WINDOW,
    inbox: undefined,
    ...options,
    ...more,
  };
}

function rotationOf(strategy: "round-robin" | "sticky", members: GroupMember[], cursor = "") {
  const rotation = new Rotation(strategy, cursor);
  for (const each of members) rotation.add("edge", each, MAY_READ);
  return rotation;
}

test("P8 each message goes to the next session that has room, as members come and go", () => {
  const step = fc.tuple(fc.constantFrom("add", "add", "remove", "deal", "deal", "deal"), fc.nat(5));
  const run = fc.property(fc.array(step, { maxLength: 60, size: "max" }), (steps) => {
    const rotation = new Rotation("round-robin", "");
    const held = new Map<string, number>();
    let last = "";
    for (const [action, id] of steps) {
      const { session } = member(id);
      if (action === "add") {
        rotation.add("edge", member(id), MAY_READ);
        held.set(session, held.get(session) ?? 0);
      } else if (action === "remove") {
        rotation.remove((state) => state.info.id === id);
        held.delete(session);
      } else {
        const free = [...held.keys()].filter((each) => held.get(each)! < WINDOW).sort();
        const state = rotation.choose(offer(1));
        expect(state?.info.session).toBe(free.find((each) => each > last) ?? free[0]);
        if (state) held.set((last = state.info.session), ++state.heldCount);
      }
      expect([rotation.size, rotation.cursor]).toEqual([held.size, last]);
    }
  });
  fc.assert(run, { seed: 1883, numRuns: 100 });
});

test("the next dispatcher goes on from the cursor, in whatever order it hears of the members", () => {
  const members = [0, 1, 2, 3, 4].map((id) => member(id));
  const deal = (rotation: Rotation) => members.map(() => rotation.choose(offer(1))!.info.id);
  const first = rotationOf("round-robin", members);
  for (let count = 0; count < 7; count++) first.choose(offer(1));

  const second = rotationOf("round-robin", members.toReversed(), first.cursor);

  expect(deal(second)).toEqual(deal(first));
});

test("sticky: publishers spread evenly, and move only with a member that leaves or joins", () => {
  const rotation = rotationOf(
    "sticky",
    [0, 1, 2, 3].map((id) => member(id)),
  );
  const places = () =>
    Array.from({ length: 2000 }, (_, hash) => rotation.choose(offer(1, hash))!.info.id);
  const before = places();
  for (const id of [0, 1, 2, 3]) {
    expect(before.filter((each) => each === id).length / 2000).toBeCloseTo(0.25, 1);
  }

  rotation.remove((state) => state.info.id === 3);
  rotation.add("edge", member(4), MAY_READ);

  expect(places().filter((id, at) => id !== before[at] && id !== 4 && before[at] !== 3)).toEqual(
    [],
  );
});

test.for(["round-robin", "sticky"] as const)(
  "%s: a member that declined is passed over",
  (strategy) => {
    const rotation = rotationOf(strategy, [member(0), member(1)]);
    const declined = new Set([rotation.choose(offer(1))!]);
    const other = rotation.choose(offer(1, 0, declined))!;

    expect([declined.has(other), rotation.choose(offer(1, 0, declined))]).toEqual([false, other]);
    expect(rotation.hasCandidate(offer(1, 0, declined))).toBe(true);
    expect(rotation.hasCandidate(offer(1, 0, declined.add(other)))).toBe(false);
  },
);

test.for(["round-robin", "sticky"] as const)(
  "%s: a member that may not read the topic is passed over",
  (strategy) => {
    const rotation = rotationOf(strategy, [member(0)]);
    rotation.add("edge", member(1), { ...MAY_READ, mayReceive: () => false });

    for (let hash = 0; hash < 20; hash++) expect(rotation.choose(offer(1, hash))?.info.id).toBe(0);
  },
);

const ROOM = [
  ["4 MiB is all that a member holds", { heldBytes: 4 * 2 ** 20 }, 1, false],
  ["P4 QoS 2 by its inbox waits for what went directly", { directCount: 1 }, 2, false],
  ["P4 QoS 1 waits for what its inbox has not sent", { unsentMoveCount: 1 }, 1, false],
  ["QoS 1 follows QoS 1", { directCount: 1 }, 1, true],
  ["QoS 2 follows QoS 2", { unsentMoveCount: 1 }, 2, true],
] as const;

test.for(ROOM)("%s", ([, holding, qos, hasRoom]) => {
  const rotation = rotationOf("round-robin", [member(0, { inbox: 7 })]);
  Object.assign(rotation.choose(offer(1))!, holding);

  expect(rotation.choose(offer(qos)) !== undefined).toBe(hasRoom);
});
