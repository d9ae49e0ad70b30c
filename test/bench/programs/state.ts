// Prints what a partition's state takes in memory, with this many sleeping sessions.
import { createMessage } from "@dunlin/protocol";
import { deliveryOptions, keys, newSessionState } from "@dunlin/wire";
import { applyEntries } from "../../../packages/store/src/state/apply.ts";
import { EntryWriter } from "../../../packages/store/src/state/entries.ts";
import {
  encodeRetained,
  memoryBytesOf,
  PartitionState,
} from "../../../packages/store/src/index.ts";

const MESSAGES_EACH_SESSION = 10;
const count = Number(process.argv[2]);
const [state, entries, tenant] = [new PartitionState(), new EntryWriter(), "default"];

function usedBytes() {
  globalThis.gc!();
  globalThis.gc!(); // the first only marks buffers to be freed
  const { heapUsed, arrayBuffers } = process.memoryUsage();
  return heapUsed + arrayBuffers;
}

function bytesForEach(times: number, write: (number: number) => void): number {
  const before = usedBytes();
  for (let number = 0; number < times; number++) {
    write(number);
    applyEntries(state, entries.bytes.readerFrom(0), 1);
    entries.bytes.take();
  }
  return (usedBytes() - before) / times;
}

const emptyBytes = usedBytes();
const figures = {
  "bytes/session": bytesForEach(count, (number) => {
    const [clientId, revision] = [`sleeper${number}`, number + 1];
    const stored = { ...newSessionState(3600), inbox: revision };
    const record = {
      tenant,
      clientId,
      identity: { tenant, username: clientId },
      offlineSinceMs: Date.now(),
      state: stored,
    };
    entries.change({ kind: "session", key: keys.session(tenant, clientId), revision, record });
  }),
  "bytes/subscription": bytesForEach(count, (number) => {
    const text = `sleepers/${number}`;
    const record = {
      text,
      filter: text,
      qos: 1,
      noLocal: false,
      retainAsPublished: false,
      subscriptionId: 0,
    } as const;
    entries.change({ kind: "subscription", inbox: number + 1, revision: 0, text, record });
  }),
  "bytes/retained topic": bytesForEach(count, (number) => {
    const message = createMessage(
      { topic: `state/${number}`, payload: "on", qos: 1, retain: true },
      0,
    );
    const key = keys.retained(tenant, message.topic);
    entries.retain(key, 1, encodeRetained({ tenant, message }));
    entries.change({ kind: "written", bucket: "retained", keys: [[key, 1]] });
  }),
  "bytes/waiting message": bytesForEach(count * MESSAGES_EACH_SESSION, (number) => {
    const slot = state.table.freeSlot();
    entries.message(slot, Buffer.alloc(16));
    entries.enqueue(slot, undefined, [
      { inbox: (number % count) + 1, options: deliveryOptions(1, false) },
    ]);
  }),
};
console.log(
  JSON.stringify({
    ...figures,
    "estimate/measured": memoryBytesOf(state) / (usedBytes() - emptyBytes),
  }),
);
