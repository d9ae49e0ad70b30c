import { Waiters, type Waiter } from "@dunlin/runtime";
import { OutputWriter, type MemberId } from "@dunlin/wire";
import type { Journal, PendingRecord } from "../log/journal.ts";

/** For one edge. Past this, its feeds pause until a record is stored. */
const HELD_BYTES_MAX = 4 * 1024 * 1024;

/** How an owner reaches the edges. */
export interface EdgeLinks {
  has(edge: MemberId): boolean;
  send(edge: MemberId, outputs: Buffer): void;
  /** Whether the link has room. If not, the waiter is resumed when it has. */
  admits(edge: MemberId, waiter: Waiter): boolean;
}

type Stage = Map<MemberId, OutputWriter>;

/** Holds what is to go to the edges until the record that it depends on is stored. */
export class Outputs {
  /** By the record that they wait for. Undefined for those that wait for none. */
  private readonly stages = new Map<PendingRecord | undefined, Stage>();
  private readonly heldUp = new Waiters();

  constructor(
    private readonly journal: Pick<Journal, "barrier" | "newest">,
    private readonly links: EdgeLinks,
  ) {}

  /** An answer lets the edge forget its batch, so it waits for every entry so far. */
  forAnswer(edge: MemberId): OutputWriter {
    return this.writer(this.journal.newest, edge);
  }

  forDelivery(edge: MemberId): OutputWriter {
    return this.writer(this.journal.barrier, edge);
  }

  /** Whether more may be delivered to an edge. If not, the waiter is resumed when it may. */
  admits(edge: MemberId, parcel: Buffer | undefined, waiter: Waiter): boolean {
    const writer = this.stages.get(this.journal.barrier)?.get(edge);
    if (parcel !== undefined && parcel === writer?.lastParcel) return true;
    if ((writer?.size ?? 0) < HELD_BYTES_MAX) return this.links.admits(edge, waiter);
    this.heldUp.add(waiter);
    return false;
  }

  private writer(record: PendingRecord | undefined, edge: MemberId): OutputWriter {
    const stage = this.stages.get(record) ?? this.begin(record);
    let writer = stage.get(edge);
    if (writer === undefined) stage.set(edge, (writer = new OutputWriter()));
    return writer;
  }

  private begin(record: PendingRecord | undefined): Stage {
    const stage: Stage = new Map();
    this.stages.set(record, stage);
    // First, so that whoever else waits for the record finds these on their way.
    if (record !== undefined) record.onStored.unshift(() => this.send(record));
    else queueMicrotask(() => this.send(undefined));
    return stage;
  }

  private send(record: PendingRecord | undefined): void {
    for (const each of [undefined, record]) {
      for (const [edge, writer] of this.stages.get(each) ?? [])
        this.links.send(edge, writer.take());
      this.stages.delete(each);
    }
    this.heldUp.resumeWhile(() => true);
  }
}
