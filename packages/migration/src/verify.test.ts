import { expect, onTestFinished, test } from "vitest";
import { createMessage } from "@dunlin/protocol";
import { Scope, systemRuntime, type Runtime } from "@dunlin/runtime";
import { Journal, PartitionState } from "@dunlin/store";
import { deliveryOptions, newSessionState } from "@dunlin/wire";
import { miswrite } from "../../store/src/log/record.testing.ts";
import { MemoryStream } from "../../store/src/memory-stream.testing.ts";
import { Draft } from "./draft.ts";
import { verify } from "./verify.ts";

async function writeDraft() {
  const scope = new Scope(systemRuntime({} as Runtime["log"]));
  onTestFinished(() => scope.end());
  const log = new MemoryStream("journal");
  const options = { scope, log, payloadBytesMax: 2 ** 20, onFailure: () => {} };
  const position = { state: new PartitionState(), lastSequence: 0, tailBytes: 0 };
  const draft = new Draft(log, new Journal(options, position));
  const state = { ...newSessionState(60), inbox: 3 };
  draft.session(
    "key",
    3,
    { tenant: "t", clientId: "device", identity: { tenant: "t" }, state },
    true,
  );
  const message = createMessage({ topic: "a", payload: "payload", qos: 1, retain: false }, 0);
  draft.item(3, {
    index: 7,
    options: deliveryOptions(1, false),
    parcel: { message, publisher: 0 },
  });
  draft.endInbox(3, 9, undefined);
  const { coveredThrough } = await draft.journal.writeSnapshot();
  return { log, verified: () => verify(scope.clock, draft, coveredThrough) };
}

test("a draft that is stored as it was written passes", async () => {
  await expect((await writeDraft()).verified()).resolves.toBeUndefined();
});

test.for([
  ["payload", /its messages differ/],
  ["device", /its sessions differ/],
] as const)("one wrong byte in a stored %s is found", async ([text, sentence]) => {
  const { log, verified } = await writeDraft();
  const entry = log.entries.findLast(({ value }) => value.includes(text))!;

  miswrite(entry, text);

  await expect(verified()).rejects.toThrow(sentence);
});

test("a record that is missing is found", async () => {
  const { log, verified } = await writeDraft();

  await log.erase(1);

  await expect(verified()).rejects.toThrow(/journal does not hold .*: it lacks record 1/);
});
