import type { NatsHeaders, NatsMessage } from "@dunlin/nats";
import { headerBlock, matches, refusal, type World } from "./world.ts";

export interface StreamConfig {
  readonly name: string;
  readonly subjects: readonly string[];
  readonly storage?: "file" | "memory";
  readonly num_replicas: number;
  readonly max_bytes: number;
  readonly max_msgs_per_subject: number;
  readonly duplicate_window: number;
}

export interface StoredEntry {
  readonly subject: string;
  readonly seq: number;
  readonly data: Buffer;
  readonly headers: NatsHeaders | undefined;
  /** As the file store counts them. */
  readonly bytes: number;
  readonly storedAtMs: number;
}

const ID = "Nats-Msg-Id";
const EXPECTED_OF_SUBJECT = "Nats-Expected-Last-Subject-Sequence";
const EXPECTED_OF_STREAM = "Nats-Expected-Last-Sequence";
export const STREAM_FULL = refusal(503, 10077, "maximum bytes exceeded");

/** What one stream holds, and the rules by which it takes a write. */
export class Stream {
  /** By sequence. */
  entries: StoredEntry[] = [];
  lastSeq = 0;
  bytes = 0;
  /** Writes that a replicated 2.15 has taken in, and not yet stored. */
  readonly unstored = new Set<NatsMessage>();
  private readonly bySubject = new Map<string, StoredEntry[]>();
  /** The duplicate window, oldest first. */
  private readonly ids = new Map<string, { seq: number; storedAtMs: number }>();
  /** What `max_msgs_per_subject` has removed. The file store writes no tombstone for it. */
  private readonly overwritten = new Map<string, StoredEntry[]>();

  constructor(
    readonly config: StreamConfig,
    private readonly world: World,
  ) {}

  /** The answer to a write that a replicated stream turns away as it arrives, before its disk. */
  precheck(message: NatsMessage): object | undefined {
    if (this.config.num_replicas === 1) return undefined;
    const { subject, headers } = message;
    const [id, expected] = [headers?.[ID], headers?.[EXPECTED_OF_SUBJECT]];
    if (this.world.version === "2.15") {
      const others = [...this.unstored];
      if (id && others.some((other) => other.headers?.[ID] === id)) {
        return refusal(409, 10158, "duplicate message id is in process");
      }
      if (expected && others.some((other) => other.subject === subject)) {
        return refusal(400, 10164, "wrong last sequence");
      }
      return void this.unstored.add(message);
    }
    const actual = this.bySubject.get(subject)?.at(-1)?.seq ?? 0;
    if (Number(expected) <= this.lastSeq && Number(expected) !== actual)
      return wrongSequence(actual);
    const duplicate = this.duplicateOf(id);
    // 2.10 notes the id now, with sequence 0, and keeps it even if the write then fails.
    if (id && !duplicate) this.ids.set(id, { seq: 0, storedAtMs: this.world.clock.monotonicMs() });
    return duplicate;
  }

  /** `noRoom` is the answer, if the write is otherwise in order. */
  write(message: NatsMessage, noRoom: object | undefined): object {
    const { subject, data, headers } = message;
    const { name: stream, max_bytes, max_msgs_per_subject } = this.config;
    const storedAtMs = this.world.clock.monotonicMs();
    const id = headers?.[ID];
    this.unstored.delete(message);
    const duplicate = this.duplicateOf(id);
    if (duplicate?.seq) return duplicate;

    const earlier = this.bySubject.get(subject) ?? [];
    for (const [name, actual] of [
      [EXPECTED_OF_SUBJECT, earlier.at(-1)?.seq ?? 0],
      [EXPECTED_OF_STREAM, this.lastSeq],
    ] as const) {
      if (Number(headers?.[name] ?? actual) !== actual) return wrongSequence(actual);
    }

    const bytes =
      30 + subject.length + data.length + (headers ? 4 + headerBlock(headers).length : 0);
    const replaced = earlier.length === max_msgs_per_subject ? earlier[0] : undefined;
    const isStrict = this.world.version === "2.15" && this.config.num_replicas > 1;
    const grows = isStrict || bytes > (replaced?.bytes ?? 0);
    if (noRoom !== undefined) return noRoom;
    if (max_bytes > 0 && grows && this.bytes + bytes >= max_bytes) return STREAM_FULL;

    if (replaced !== undefined) {
      this.remove(replaced);
      append(this.overwritten, replaced);
    }
    if (headers?.["Nats-Rollup"] === "sub") this.purge(subject, Infinity);
    const seq = ++this.lastSeq;
    this.insert({ subject, seq, data, headers, bytes, storedAtMs });
    if (id !== undefined) this.ids.set(id, { seq, storedAtMs });
    return { stream, seq };
  }

  /** The entries that match, from a sequence on. */
  from(seq: number, filter = ">"): StoredEntry[] {
    if (!/[*>]/.test(filter)) return this.bySubject.get(filter)?.filter((e) => e.seq >= seq) ?? [];
    const later = this.entries.slice(this.indexOf(seq));
    return filter === ">" ? later : later.filter(({ subject }) => matches(filter, subject));
  }

  at(seq: number): StoredEntry | undefined {
    const entry = this.entries[this.indexOf(seq)];
    return entry?.seq === seq ? entry : undefined;
  }

  remove(entry: StoredEntry): void {
    this.entries.splice(this.indexOf(entry.seq), 1);
    this.bytes -= entry.bytes;
    const ofSubject = this.bySubject.get(entry.subject)!;
    ofSubject.splice(ofSubject.indexOf(entry), 1);
    if (ofSubject.length === 0) this.bySubject.delete(entry.subject);
  }

  purge(filter: string | undefined, beforeSeq: number): number {
    const purged = this.from(0, filter).filter(({ seq }) => seq < beforeSeq);
    for (const entry of purged) this.remove(entry);
    if (filter !== undefined) return purged.length;
    for (const [subject, entries] of this.overwritten) {
      this.overwritten.set(
        subject,
        entries.filter(({ seq }) => seq >= beforeSeq),
      );
    }
    return purged.length;
  }

  /** After a kill, the server knows only what its files tell it. */
  recover(): void {
    for (const [subject, entries] of this.overwritten) {
      if (!this.bySubject.has(subject) && entries.length > 0) this.insert(entries.pop()!);
    }
    this.ids.clear();
    for (const entry of this.entries) {
      const id = entry.headers?.[ID];
      if (id !== undefined) this.ids.set(id, entry);
    }
  }

  private insert(entry: StoredEntry): void {
    this.entries.splice(this.indexOf(entry.seq), 0, entry);
    this.bytes += entry.bytes;
    append(this.bySubject, entry);
  }

  private duplicateOf(id: string | undefined) {
    if (id === undefined) return undefined;
    const oldestMs = this.world.clock.monotonicMs() - this.config.duplicate_window / 1e6;
    for (const [each, { storedAtMs }] of this.ids) {
      if (storedAtMs > oldestMs) break;
      this.ids.delete(each);
    }
    const first = this.ids.get(id);
    return first && { stream: this.config.name, seq: first.seq, duplicate: true };
  }

  /** Of the first entry at or after a sequence. */
  private indexOf(seq: number): number {
    let [low, high] = [0, this.entries.length];
    while (low < high) {
      const middle = (low + high) >> 1;
      if (this.entries[middle]!.seq < seq) low = middle + 1;
      else high = middle;
    }
    return low;
  }
}

function append(bySubject: Map<string, StoredEntry[]>, entry: StoredEntry): void {
  if (!bySubject.get(entry.subject)?.push(entry)) bySubject.set(entry.subject, [entry]);
}

function wrongSequence(actual: number): object {
  return refusal(400, 10071, `wrong last sequence: ${actual}`);
}
