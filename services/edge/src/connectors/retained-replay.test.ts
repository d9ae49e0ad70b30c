import type { Message } from "@dunlin/protocol";
import { DONE } from "@dunlin/wire";
import { expect, test } from "vitest";
import { fakeRuntime, messageOf, partial, textOf } from "../fakes.testing.ts";
import { replayRetained } from "./retained-replay.ts";

test.each([
  ["once, though two filters match", ["old"], ["old"]],
  ["again if a newer one may have passed it", ["old", "new"], ["old", "new"]],
  ["and then cleared if it was cleared meanwhile", ["old", undefined], ["old", ""]],
  ["not at all if it has gone", [undefined], []],
])("P7: a retained value is replayed %s", async (_, values, expected) => {
  const appended: string[] = [];
  const append = (message: Message, ...rest) => {
    appended.push(textOf(message));
    rest.at(-2).onResult(DONE);
  };
  const get = async () => {
    const revision = Math.min(appended.length, values.length - 1);
    const text = values[revision];
    return text === undefined ? undefined : { revision, partition: 0, message: messageOf(text) };
  };
  const deps = {
    clock: fakeRuntime().clock,
    journals: partial({ of: () => ({ append }) }),
    retained: { get, list: async () => ({ items: [["a", 3]] }) },
    connectorAppender: partial({ stamp: () => ({}) }),
  };
  await replayRetained(deps as never, "bridge", "t", ["a", "#"]);
  expect(appended).toEqual(expected);
});
