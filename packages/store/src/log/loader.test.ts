import { expect, test } from "vitest";
import { startRig } from "../owner/rig.testing.ts";
import { Loader } from "./loader.ts";

async function setUp() {
  const rig = await startRig();
  const lamp = await rig.addSession("lamp");
  for (const text of "abc") await rig.answer(rig.edge.append(text, [lamp]));
  return { rig, lamp };
}

test("an heir that a cleaning has overtaken starts again from the snapshot", async () => {
  const { rig, lamp } = await setUp();
  const heir = new Loader(rig.log);
  await heir.catchUp();
  await rig.answer(rig.edge.append("x".repeat(50_000), [lamp]));
  rig.edge.finish(lamp, 0, 3);
  await rig.until(() => rig.log.entries[0]!.revision > heir.lastSequence + 1);

  rig.scope.end();
  await rig.takeOver(heir);

  expect(await rig.read(lamp)).toEqual(["b", "c"]);
});

test.for([
  ["its first record", [1], 1],
  ["a record in the middle", [3], 3],
  ["its last record", [5], 5],
  ["every record", [1, 2, 3, 4, 5], 1],
] as const)("a journal that has lost %s is refused, and left as it is", async ([, lost, first]) => {
  const { rig } = await setUp();
  for (const revision of lost) await rig.log.erase(revision);

  await expect(rig.replaceOwner()).rejects.toThrow(`journal lacks record ${first}`);

  expect(rig.log.lastRevision).toBe(5);
});

test.for([
  [
    "from a newer release",
    (value: Buffer) => Buffer.of(99, ...value.subarray(1)),
    /format version 99.*upgrade/,
  ],
  ["cut short", (value: Buffer) => value.subarray(0, -1), /record 3 of journal is damaged/],
] as const)("a record that is %s is refused", async ([, change, sentence]) => {
  const { rig } = await setUp();
  const entry = rig.log.entries[2]!;
  rig.log.entries[2] = { ...entry, value: change(entry.value) };

  await expect(rig.replaceOwner()).rejects.toThrow(sentence);
});
