import type { ZodType } from "zod";
import { checkFormatVersion, decoding, writtenVersion, type FormatName } from "@dunlin/wire";
import type { Bucket, Entry } from "./ports.ts";

/** A KV bucket of JSON records, each of which starts with its format version. */
export class Records<T extends object> {
  constructor(
    readonly bucket: Bucket,
    private readonly format: FormatName,
    private readonly schema: ZodType<T>,
  ) {}

  async get(key: string): Promise<Entry<T> | undefined> {
    const entry = await this.bucket.get(key);
    return entry && this.decode(entry);
  }

  compareAndSet(key: string, record: T, revision: number): Promise<number | undefined> {
    return this.bucket.compareAndSet(key, encodeRecord(this.format, record), revision);
  }

  decode({ key, revision, value }: Entry): Entry<T> {
    const what = `record ${key} in ${this.bucket.name}`;
    return decoding(what, () => {
      const json = JSON.parse(value.toString()) as { v?: unknown };
      checkFormatVersion(this.format, json.v, what);
      return { key, revision, value: this.schema.parse(json) };
    });
  }
}

export function encodeRecord(format: FormatName, record: object): Buffer {
  return Buffer.from(JSON.stringify({ v: writtenVersion(format), ...record }));
}
