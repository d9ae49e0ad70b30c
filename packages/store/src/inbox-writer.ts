import { nextTurn, Queue, type Scope } from "@dunlin/runtime";
import type { MemberId } from "@dunlin/wire";
import { encodeBatch, type InboxEntry } from "./inbox-batch.ts";
import { StoreRefusal, type Log } from "./ports.ts";

const BATCH_BYTES_MAX = 128 * 1024;
const ENTRY_OVERHEAD_BYTES = 64;
/** A bound over all inboxes together. Past it, publishers are held up. */
const WAITING_ENTRIES_MAX = 200_000;

export interface AppendWaiter {
  onStored(revision: number): void;
  onRefused(): void;
}

export interface Growth {
  readonly inbox: string;
  readonly revision: number;
  readonly bytes: number;
  /** The edges on which the inbox's reader may be. */
  readonly edges: ReadonlySet<MemberId>;
}

interface Append {
  readonly entry: InboxEntry;
  readonly edges: readonly MemberId[];
  readonly waiter: AppendWaiter;
}

interface Lane {
  readonly waiting: Queue<Append>;
  /** Each is called once this many appends have ended. */
  readonly drains: Queue<[count: number, resolve: () => void]>;
  begun: number;
  ended: number;
}

/**
 * Appends to inboxes, in order. An append costs an fsync, so each inbox has one in flight, and all
 * that arrives meanwhile goes into the next.
 */
export class InboxWriter {
  private readonly lanes = new Map<string, Lane>();
  private readonly heldUp = new Set<{ resume(): void }>();
  private waitingEntries = 0;

  constructor(
    private readonly scope: Scope,
    private readonly stream: Log,
    private readonly onGrowth: (growth: Growth) => void,
  ) {}

  /** Whether there is room for more. If not, the waiter is resumed when there is. */
  admits(waiter: { resume(): void }): boolean {
    if (this.waitingEntries < WAITING_ENTRIES_MAX) return true;
    this.heldUp.add(waiter);
    return false;
  }

  append(inbox: string, entry: InboxEntry, edges: readonly MemberId[], waiter: AppendWaiter): void {
    let lane = this.lanes.get(inbox);
    if (lane === undefined) {
      lane = { waiting: new Queue(), drains: new Queue(), begun: 0, ended: 0 };
      this.lanes.set(inbox, lane);
      this.scope.spawn(this.run(inbox, lane));
    }
    lane.waiting.push({ entry, edges, waiter });
    lane.begun++;
    this.waitingEntries++;
  }

  /** Resolves when the appends begun so far have ended. */
  async drained(inbox: string): Promise<void> {
    const lane = this.lanes.get(inbox);
    if (lane === undefined || lane.ended === lane.begun) return;
    await new Promise<void>((resolve) => lane.drains.push([lane.begun, resolve]));
  }

  private async run(inbox: string, lane: Lane): Promise<void> {
    await nextTurn(this.scope.clock);
    while (lane.waiting.length > 0) {
      const count = await this.writeBatch(inbox, lane.waiting);
      lane.ended += count;
      this.waitingEntries -= count;
      while ((lane.drains.peek()?.[0] ?? Infinity) <= lane.ended) lane.drains.shift()![1]();
      for (const waiter of this.heldUp) {
        if (this.waitingEntries >= WAITING_ENTRIES_MAX) break;
        this.heldUp.delete(waiter);
        waiter.resume();
      }
    }
    this.lanes.delete(inbox);
  }

  private async writeBatch(inbox: string, waiting: Queue<Append>): Promise<number> {
    let batch: Append[] = [];
    let bytes = 0;
    const build = (): Buffer => {
      batch = takeBatch(waiting);
      const value = encodeBatch(batch.map(({ entry }) => entry));
      bytes = value.length;
      return value;
    };
    try {
      const revision = await this.stream.append(inbox, waiting.peek()!.entry.message.size, build);
      const edges = new Set<MemberId>();
      for (const append of batch) for (const edge of append.edges) edges.add(edge);
      this.onGrowth({ inbox, revision, bytes, edges });
      for (const { waiter } of batch) waiter.onStored(revision);
    } catch (error) {
      if (!(error instanceof StoreRefusal)) throw error;
      for (const { waiter } of batch) waiter.onRefused();
    }
    return batch.length;
  }
}

function takeBatch(waiting: Queue<Append>): Append[] {
  const batch: Append[] = [];
  let bytes = 0;
  for (let next; (next = waiting.peek()); batch.push(waiting.shift()!)) {
    bytes += next.entry.message.size + ENTRY_OVERHEAD_BYTES;
    if (bytes > BATCH_BYTES_MAX && batch.length > 0) break;
  }
  return batch;
}
