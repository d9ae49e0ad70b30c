// A partition against a model that is only lists and maps, while its owners are stopped at any write.
import fc from "fast-check";
import { expect, test } from "vitest";
import { Status, type Delivery } from "@dunlin/wire";
import { Loader } from "../log/loader.ts";
import { decodePiece, RecordKind } from "../log/record.ts";
import { decodeRetained } from "../retained.ts";
import type { Inbox } from "../state/inbox.ts";
import type { PartitionState } from "../state/state.ts";
import { groupOf, sessionOf, subscriptionOf, textOf, type TestFeed } from "./edge.testing.ts";
import { never, Rig, type Operation, type RigOptions } from "./rig.testing.ts";

const WRITES = ["record", "later piece", "snapshot", "manifest", "copy", "trim"] as const;
/** What becomes of the write at which an owner stops. A late one arrives after its successor's. */
const FATES = ["lost", "unanswered", "late"] as const;
const NAMES = ["a", "b", "c", "group"] as const;

const name = fc.constantFrom(...NAMES);
const size = fc.oneof(fc.nat(20), fc.nat(3000), fc.constantFrom(20_000, 40_000, 140_000));
const stepOf = <Does extends string, T>(
  weight: number,
  does: Does,
  fields: { [K in keyof T]: fc.Arbitrary<T[K]> },
) => ({
  weight,
  arbitrary: fc.record(fields).map((values) => ({ ...(values as T), does })),
});
const anyStep = fc.oneof(
  stepOf(8, "append", {
    names: fc.uniqueArray(name, { minLength: 1 }),
    size,
    id: fc.nat(2),
    origin: fc.nat(9),
  }),
  stepOf(6, "acknowledge", { name, pick: fc.nat(9), isFinal: fc.boolean() }),
  stepOf(2, "attach", { name }),
  stepOf(3, "retain", { name, size, isClear: fc.boolean() }),
  stepOf(1, "subscribe", { name, filter: name, isRemoval: fc.boolean() }),
  stepOf(1, "renew", { name }),
  stepOf(4, "clean", {}),
  stepOf(1, "follow", {}),
  stepOf(1, "compare", {}),
  stepOf(5, "wait", { ms: fc.constantFrom(0, 1, 2, 5, 30, 1100) }),
  stepOf(3, "arm", { write: fc.constantFrom(...WRITES), fate: fc.constantFrom(...FATES) }),
);
type Step = typeof anyStep extends fc.Arbitrary<infer T> ? T : never;

interface ModelInbox {
  readonly number: number;
  readonly messages: Map<number, string>;
  readonly origins: Set<number>;
  readonly filters: Set<string>;
  endIndex: number;
  feed: TestFeed;
}

const brief = (text: string) => `${text.slice(0, 8).trim()} of ${text.length}`;
const shown = (delivery: Delivery) =>
  delivery.parcel
    ? `${brief(textOf(delivery))} ${delivery.options.subscriptionIds.join()}`
    : "released";

/** All that can be seen of a state. Which messages have been taken from a queue cannot. */
function viewOf(state: PartitionState) {
  const { table, sessions, groups, inboxes, retained } = state;
  const placeOf = (slot: number) =>
    slot && [table.recordOf(slot), table.offsetOf(slot), table.sizeOf(slot)];
  const itemsOf = (inbox: Inbox) => [
    ...inbox.open.map(({ index, slot, options }) => [index, placeOf(slot), options]),
    ...Array.from({ length: inbox.queuedCount }, (_, at) => [
      inbox.nextIndex + at,
      placeOf(inbox.queuedSlot(at)),
      inbox.queuedOptions(at),
    ]),
  ];
  const hex = (bytes: Buffer) => `${bytes.length} ${bytes.toString("hex", 0, 40)}`;
  return {
    totals: [
      state.revision,
      state.recordBytes,
      table.count,
      table.bytes,
      table.userCount,
      retained.bytes,
    ],
    sessions: [...sessions].map(([key, each]) => [
      key,
      each.revision,
      each.record,
      [...(each.subscriptions ?? [])],
    ]),
    groups: [...groups].map(([key, { revision, record }]) => [key, revision, record]),
    inboxes: new Map(
      [...inboxes].map(([number, inbox]) => [
        number,
        [inbox.count, inbox.bytes, inbox.endIndex, itemsOf(inbox), inbox.seen?.toStored()],
      ]),
    ),
    retained: new Map(retained.byKey),
    unwritten: new Map(
      [...retained.unwritten.values].map(([key, { revision, value }]) => [
        key,
        [revision, hex(value)],
      ]),
    ),
    unannounced: [...state.unannounced],
    edges: [...state.edges].map(([edge, { highest, results }]) => [
      edge,
      highest,
      [...results].map(([number, bytes]) => [number, hex(bytes)]),
    ]),
  };
}

class Run {
  private readonly rig: Rig;
  private readonly inboxes = new Map<string, ModelInbox>();
  private readonly retained = new Map<string, string>();
  private armed: Extract<Step, { does: "arm" }>[] = [];
  private late: Operation | undefined;
  private heir: Loader | undefined;
  private textCount = 0;
  private copiedBytes = 0;

  constructor(
    options: RigOptions,
    private readonly stops: Set<string>,
  ) {
    this.rig = new Rig(options);
    this.rig.addEdge("other");
    this.rig.intercept = (operation) => this.intercept(operation);
  }

  async run(steps: Step[]) {
    const { rig } = this;
    await rig.takeOver();
    for (const each of NAMES) await this.renew(each);
    for (const step of steps) await this.take(step);
    await this.compare();
    this.armed = [];
    await rig.replaceOwner();
    await this.compare();

    await this.until(() => rig.partition.state.retained.unwritten.values.size === 0);
    const values = rig.buckets.retained.entries.map(
      ({ key, value }) => decodeRetained(key, value).message,
    );
    expect(values.map(({ topic, payload }) => [topic, brief(payload.toString())]).sort()).toEqual(
      [...this.retained].sort(),
    );
    expect(rig.errors).toEqual([]);
  }

  private async take(step: Step) {
    const { rig } = this;
    const other = rig.edges.get("other")!;
    switch (step.does) {
      case "append":
        return this.append(step);
      case "acknowledge":
        return this.acknowledge(step);
      case "attach":
        return this.attach(this.inboxes.get(step.name)!);
      case "retain": {
        const text = step.isClear ? "" : this.newText(step.size);
        other.retain(step.name, text);
        return step.isClear
          ? this.retained.delete(step.name)
          : this.retained.set(step.name, brief(text));
      }
      case "subscribe": {
        if (step.name === "group") return;
        const { number: inbox, filters } = this.inboxes.get(step.name)!;
        const record = step.isRemoval ? null : subscriptionOf(step.filter);
        rig.edge.command({ name: "saveSubscription", inbox, text: step.filter, record });
        return step.isRemoval ? filters.delete(step.filter) : filters.add(step.filter);
      }
      case "renew":
        return this.renew(step.name);
      case "clean":
        rig.room.isPressed = () => true;
        return rig.scope.spawn(rig.partition.cleaner.tidy());
      case "follow":
        return (this.heir ??= new Loader(rig.log)).catchUp();
      case "compare":
        return this.compare();
      case "wait":
        await rig.clock.advance(step.ms, () => rig.scope.isOver);
        return this.until(() => true);
      case "arm":
        return this.armed.push(step);
    }
  }

  private append({ names, size, id, origin: number }: Extract<Step, { does: "append" }>) {
    const [text, subscriptionIds] = [this.newText(size), id ? [id] : []];
    const origin = number < 5 ? { series: "s", number, floor: 0 } : undefined;
    const inboxes = names.map((each) => this.inboxes.get(each)!);
    const recipients = names.map((each, at) => (each === "group" ? each : inboxes[at]!.number));
    this.rig.edge.append(text, recipients, { subscriptionIds, origin });
    for (const inbox of inboxes) {
      if (origin && inbox.origins.has(number)) continue;
      inbox.origins.add(number);
      inbox.messages.set(inbox.endIndex++, `${brief(text)} ${subscriptionIds.join()}`);
    }
  }

  private acknowledge({ name, pick, isFinal }: Extract<Step, { does: "acknowledge" }>) {
    const { number, messages, feed } = this.inboxes.get(name)!;
    const held = feed.deliveries.filter(({ index }) => messages.has(index));
    if (held.length === 0) return;
    const delivery = held[pick % held.length]!;
    const { index } = delivery;
    if (messages.get(index) !== "released") expect(shown(delivery)).toBe(messages.get(index));
    if (isFinal || name === "group") {
      this.rig.edge.finish(number, index);
      messages.delete(index);
    } else {
      this.rig.edge.send((to) => to.release(number, index));
      messages.set(index, "released");
    }
  }

  private attach(inbox: ModelInbox) {
    inbox.feed = this.rig.edge.attach(inbox.number);
  }

  /** Ends a session or a group, and begins it again. A compare-and-set that landed twice would fail. */
  private async renew(key: string) {
    const { edge } = this.rig;
    const old = this.inboxes.get(key);
    const revision = old?.number ?? 0;
    const sent = [
      key === "group"
        ? edge.command({ name: "saveGroup", key, revision, record: null })
        : edge.command({ name: "saveSession", key, revision, record: sessionOf(key) }),
    ];
    if (key === "group")
      sent.push(edge.command({ name: "saveGroup", key, revision: 0, record: groupOf(key) }));
    await this.until(() => sent.every(({ result }) => result));
    const count = [...(old?.messages.values() ?? [])].filter((each) => each !== "released").length;
    expect(sent[0]!.result).toMatchObject({ status: Status.Done, count });
    const number = sent.at(-1)!.result!.revision;
    // "c" has no credit, so its messages are read back from the log.
    const feed = edge.attach(number, key === "c" ? 0 : undefined);
    this.inboxes.set(key, {
      number,
      messages: new Map(),
      origins: new Set(),
      filters: new Set(),
      endIndex: 0,
      feed,
    });
  }

  private async compare() {
    const { rig } = this;
    const inboxes = [...this.inboxes.values()];
    for (const inbox of inboxes) this.attach(inbox);
    await this.until(
      () =>
        [...rig.edges.values()].every(({ unanswered }) => unanswered.length === 0) &&
        inboxes.every(({ feed, endIndex }) => feed.endIndex >= endIndex) &&
        rig.partition.journal.newest === undefined,
    );
    const { state } = rig.partition;
    for (const { number, feed, messages, filters, endIndex } of inboxes) {
      expect(feed.deliveries.map((each) => [each.index, shown(each)])).toEqual([...messages]);
      expect(state.inboxes.get(number)!.endIndex).toBe(endIndex);
      expect(new Set(state.sessionOf(number)?.subscriptions?.keys())).toEqual(filters);
    }
    expect([...state.retained.byKey.values()].map(({ topic }) => topic).sort()).toEqual(
      [...this.retained.keys()].sort(),
    );
    const loader = new Loader(rig.log);
    await loader.catchUp();
    expect(viewOf(loader.state)).toEqual(viewOf(state));
  }

  /** Replaces each owner that stops meanwhile. */
  private async until(isDone: () => boolean) {
    const { rig } = this;
    for (;;) {
      await rig.until(() => rig.scope.isOver || isDone());
      if (!rig.scope.isOver) return;
      const { heir, late } = this;
      this.heir = this.late = undefined;
      this.copiedBytes = 0;
      await rig.takeOver(heir);
      expect(await late?.run()).toBeFalsy();
    }
  }

  private async intercept(operation: Operation) {
    const { rig } = this;
    const write = rig.scope?.isOver === false ? this.kindOf(operation) : undefined;
    const stop = this.armed.find((each) => each.write === write);
    if (stop === undefined) return operation.run();
    this.armed = this.armed.filter((each) => each !== stop);
    this.stops.add(`${stop.write} ${stop.fate}`);
    rig.scope.end();
    if (stop.fate === "unanswered") await operation.run();
    if (stop.fate === "late") this.late = operation;
    return never();
  }

  private kindOf({ method, args }: Operation): (typeof WRITES)[number] | undefined {
    if (method !== "append") return method === "trim" ? "trim" : undefined;
    const { kind, index } = decodePiece({ key: "", revision: 0, value: args[1] as Buffer }, "");
    if (kind !== RecordKind.Entries) return kind === RecordKind.Snapshot ? "snapshot" : "manifest";
    const before = this.copiedBytes;
    this.copiedBytes = this.rig.partition.cleaner.copiedBytes;
    if (this.copiedBytes > before) return "copy";
    return index > 0 ? "later piece" : "record";
  }

  private newText(size: number) {
    return `${++this.textCount}`.padEnd(8 + size);
  }
}

test("P2 P3 P11 what is answered is kept, and lands once, wherever an owner stops", async () => {
  const stops = new Set<string>();
  const options = fc.record({
    payloadBytesMax: fc.constantFrom(1500, 16_384, 2 ** 20),
    cacheBytes: fc.constantFrom(0, 2 ** 24),
  });
  const steps = fc.array(anyStep, { minLength: 10, maxLength: 120, size: "max" });
  const run = fc.asyncProperty(options, steps, (each, all) => new Run(each, stops).run(all));

  await fc.assert(run, { seed: 1883, numRuns: 150 });

  expect(stops).toEqual(
    new Set(WRITES.flatMap((write) => FATES.map((fate) => `${write} ${fate}`))),
  );
});
