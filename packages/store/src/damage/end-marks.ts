import { z } from "zod";
import { isDamage, keys } from "@dunlin/wire";
import { StoreRefusal, type Bucket } from "../ports.ts";
import { Records } from "../records.ts";

const schema = z.object({ storeId: z.string(), sequence: z.number() });

/**
 * How long each journal was a moment ago, kept in another stream. When NATS starts after a crash, it
 * cuts a stream off at the first damaged message and says nothing, so the journal alone cannot tell.
 */
export class EndMarks {
  private readonly records: Records<z.infer<typeof schema>>;

  /** A mark with another `storeId` is of journals that have since been deleted. */
  constructor(
    private readonly bucket: Bucket,
    private readonly storeId: string,
  ) {
    this.records = new Records(bucket, "journalEnd", schema);
  }

  /** 0 if there is no mark that can be read. */
  async read(partition: number): Promise<number> {
    try {
      const mark = (await this.records.get(keys.journalEnd(partition)))?.value;
      return mark?.storeId === this.storeId ? mark.sequence : 0;
    } catch (error) {
      if (!isDamage(error)) throw error;
      return 0;
    }
  }

  /** Any earlier mark is true too, so this gives way to a rival's write or a full store. */
  async write(partition: number, sequence: number): Promise<void> {
    const key = keys.journalEnd(partition);
    const revision = (await this.bucket.get(key))?.revision ?? 0;
    await this.records
      .compareAndSet(key, { storeId: this.storeId, sequence }, revision)
      .catch((error: unknown) => {
        if (!(error instanceof StoreRefusal)) throw error;
      });
  }
}
