import fc from "fast-check";
import { expect, test } from "vitest";
import { InFlight } from "./in-flight.ts";

test("it agrees with a Map, also in its order, however the ids collide", () => {
  const anyId = fc.tuple(fc.nat(5), fc.nat(3)).map(([low, high]) => 1 + low + high * 8192);
  const step = fc.tuple(fc.constantFrom("puback", "pubrec", "save", "delete", "shrink"), anyId);
  fc.assert(
    fc.property(fc.array(step, { size: "medium" }), (steps) => {
      const [inFlight, model] = [new InFlight(), new Map<number, string>()];
      for (const [kind, id] of steps) {
        if (kind === "shrink") inFlight.shrink();
        else if (kind !== "delete") model.set(id, inFlight.set(id, kind, undefined) && kind);
        else if (model.delete(id)) inFlight.delete(inFlight.get(id)!);
        expect([inFlight.get(id)?.awaits, inFlight.size]).toEqual([model.get(id), model.size]);
        expect(inFlight.all().map(({ packetId, awaits }) => [packetId, awaits])).toEqual([
          ...model,
        ]);
      }
    }),
    { seed: 1883 },
  );
});
