import { z } from "zod";
import { StartupError } from "@dunlin/runtime";
import { Records, type Bucket } from "@dunlin/store";
import { keys } from "@dunlin/wire";

const schema = z.object({ isUnfinished: z.boolean() });

/** Keeps brokers off a store that is partly restored, which they would take for a whole one. */
export class RestoreMark {
  private readonly records: Records<z.infer<typeof schema>>;

  constructor(members: Bucket) {
    this.records = new Records(members, "restore", schema);
  }

  async isSet(): Promise<boolean> {
    return (await this.records.get(keys.restore))?.value.isUnfinished ?? false;
  }

  /** It is replaced and never erased, since NATS can bring back an erased key's earlier value. */
  async set(isUnfinished: boolean): Promise<void> {
    const revision = (await this.records.get(keys.restore))?.revision ?? 0;
    if (!(await this.records.compareAndSet(keys.restore, { isUnfinished }, revision)))
      throw new StartupError("Another restore is using this store: let it finish.");
  }

  async checkUnset(): Promise<void> {
    if (await this.isSet())
      throw new StartupError("A restore of this store has not finished: run it again.");
  }
}
