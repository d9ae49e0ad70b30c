import type { StreamInfo } from "@nats-io/jetstream";
import type { Catalog, FoundStream } from "@dunlin/cluster";
import type { Copied } from "@dunlin/store";
import type { StreamName } from "@dunlin/wire";
import { readAllowance } from "./capacity.ts";
import { codes } from "./errors.ts";
import type { JetStream } from "./jetstream.ts";
import { BUCKET_HISTORY, findStream } from "./provision.ts";
import { NatsStream } from "./stream.ts";
import { tailOf } from "./tail.ts";

export class NatsCatalog implements Catalog {
  constructor(private readonly jetStream: JetStream) {}

  async find(names: StreamName): Promise<FoundStream | undefined> {
    const state = (await this.info(names.name))?.state;
    if (state === undefined) return undefined;
    const stream = new NatsStream(this.jetStream, names);
    return {
      name: names.name,
      bytes: state.bytes,
      count: state.messages,
      lastRevision: state.last_seq,
      get: (key) => stream.get(key),
      pages: () => pagesOf(stream),
    };
  }

  async remove({ name }: StreamName): Promise<void> {
    const { jetStream } = this;
    await jetStream.request(name, async () => {
      if (await findStream(jetStream, name))
        await jetStream.call(`STREAM.DELETE.${name}`, undefined, codes.noStream);
    });
  }

  async raiseHistory({ name }: StreamName): Promise<void> {
    const { jetStream } = this;
    await jetStream.request(name, async () => {
      const { config } = await jetStream.streamInfo(name);
      const history = config.max_msgs_per_subject;
      if (history <= 0 || history >= BUCKET_HISTORY) return;
      const raised = { ...config, max_msgs_per_subject: BUCKET_HISTORY };
      await jetStream.call(`STREAM.UPDATE.${name}`, raised);
    });
  }

  async accountFreeBytes(replicas: number, ourBytes: number): Promise<number> {
    const { jetStream } = this;
    const { bytesMax, usedBytes, streamBytesMax } = await jetStream.request("the account", () =>
      readAllowance(jetStream, replicas),
    );
    // 2.10 holds all of an account's streams together to the limit for one.
    return Math.min(bytesMax - usedBytes, streamBytesMax - ourBytes);
  }

  info(name: string): Promise<StreamInfo | undefined> {
    return this.jetStream.request(name, () => findStream(this.jetStream, name));
  }
}

async function* pagesOf(stream: NatsStream): AsyncGenerator<Copied[]> {
  const tail = tailOf(stream);
  try {
    while (await tail.hasMore()) {
      const { entries } = await tail.pull();
      if (entries.length > 0) yield entries;
    }
  } finally {
    tail.close();
  }
}
