import { ByteReader, ByteWriter, readMessage, writeMessage, type Message } from "@dunlin/protocol";
import { coalesced, KeyedMutex } from "@dunlin/runtime";
import { checkFormatVersion, decoding, FORMAT_VERSION, keys } from "@dunlin/wire";
import { StoreRefusal, type Bucket, type Entry } from "./ports.ts";

const SHARED_READ_BYTES_MIN = 64 * 1024;

/** An empty payload clears the topic. It is stored too, until the matchers have seen it. */
export interface Retained {
  readonly tenant: string;
  readonly message: Message;
}

export function encodeRetained({ tenant, message }: Retained): Buffer {
  const writer = new ByteWriter();
  writer.u8(FORMAT_VERSION);
  writer.text(tenant);
  writeMessage(writer, message);
  return writer.take();
}

export function decodeRetained({ key, revision, value }: Entry): Entry<Retained> {
  const what = `retained message ${key}`;
  return decoding(what, () => {
    const reader = new ByteReader(value);
    checkFormatVersion(reader.u8(), what);
    return { key, revision, value: { tenant: reader.text(), message: readMessage(reader) } };
  });
}

export class RetainedStore {
  private readonly writes = new KeyedMutex();
  /** While a client still waits for it, later ones get the same bytes rather than a copy. */
  private lastLarge: { revision: number; message: WeakRef<Message> } | undefined;
  private readonly reads = new Map<
    string,
    { read: () => Promise<Entry<Retained> | undefined>; callers: number }
  >();
  /** For each key, the write behind the one in flight. A newer value takes its place. */
  private readonly queued = new Map<string, { message: Message; stored: Promise<void> }>();

  constructor(readonly bucket: Bucket) {}

  /** The value as of the call or later. Those who want a large one at once share a read of it. */
  async get(key: string, expectedBytes: number): Promise<Entry<Retained> | undefined> {
    const read = async (): Promise<Entry<Retained> | undefined> => {
      const entry = await this.bucket.get(key, expectedBytes);
      return entry && decodeRetained(entry);
    };
    if (expectedBytes < SHARED_READ_BYTES_MIN) return read();
    const shared = this.reads.get(key) ?? { read: coalesced(read), callers: 0 };
    this.reads.set(key, shared);
    shared.callers++;
    try {
      const entry = await shared.read();
      return entry && this.sameAsLast(entry);
    } finally {
      if (--shared.callers === 0) this.reads.delete(key);
    }
  }

  private sameAsLast(entry: Entry<Retained>): Entry<Retained> {
    const { revision, value } = entry;
    const message = this.lastLarge?.revision === revision && this.lastLarge.message.deref();
    if (message) return { ...entry, value: { ...value, message } };
    this.lastLarge = { revision, message: new WeakRef(value.message) };
    return entry;
  }

  put(tenant: string, message: Message): Promise<void> {
    const key = keys.retained(tenant, message.topic);
    const write = (latest: Message): Promise<void> => {
      const value = encodeRetained({ tenant, message: latest });
      return latest.payloadSize > 0 ? this.bucket.put(key, value) : this.clear(key, value);
    };
    if (this.writes.pending(key) === undefined) return this.writes.run(key, () => write(message));

    const next = this.queued.get(key) ?? {
      message,
      stored: this.writes.run(key, (): Promise<void> => {
        this.queued.delete(key);
        return write(next.message);
      }),
    };
    next.message = message;
    this.queued.set(key, next);
    return next.stored;
  }

  /** Clearing is how a full store is emptied, so it must work with no room for its own record. */
  private async clear(key: string, clearing: Buffer): Promise<void> {
    if (await this.putIfRoom(key, clearing)) return;
    const current = await this.bucket.get(key);
    if (current === undefined) return;
    await this.bucket.erase(current.revision);
    // It tells the matchers. Without it they list a topic for which readers find nothing.
    await this.putIfRoom(key, clearing);
  }

  private async putIfRoom(key: string, value: Buffer): Promise<boolean> {
    try {
      await this.bucket.put(key, value);
      return true;
    } catch (error) {
      if (error instanceof StoreRefusal) return false;
      throw error;
    }
  }

  /**
   * For a will. A write that is delayed past its writer's death fails, instead of covering what
   * the returned device has retained since.
   */
  putWhileLeased(tenant: string, message: Message, whenLeased: () => Promise<void>): Promise<void> {
    const key = keys.retained(tenant, message.topic);
    const value = encodeRetained({ tenant, message });
    return this.writes.run(key, async () => {
      for (;;) {
        const current = await this.bucket.get(key);
        await whenLeased();
        if (await this.bucket.compareAndSet(key, value, current?.revision ?? 0)) return;
      }
    });
  }
}
