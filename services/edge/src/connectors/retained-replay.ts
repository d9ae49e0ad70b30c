import { appendToConnector } from "@dunlin/cluster";
import { createMessage, type Message } from "@dunlin/protocol";
import { Limiter, type Clock } from "@dunlin/runtime";
import { matches } from "@dunlin/topic";
import { ALL_TENANTS, keys, Priority, Status } from "@dunlin/wire";
import type { Journals } from "../journal/journals.ts";
import type { RetainedStore } from "../journal/retained.ts";
import type { ConnectorAppender } from "../publish/connector-appender.ts";

const PAGE_TOPICS = 256;
/** Values above this size are read one at a time, which bounds what a page holds in memory. */
const LARGE_BYTES = 64 * 1024;

export interface RetainedReplayDeps {
  readonly clock: Clock;
  readonly journals: Pick<Journals, "of" | "askAll">;
  readonly retained: Pick<RetainedStore, "list" | "get">;
  readonly connectorAppender: Pick<ConnectorAppender, "stamp" | "drop">;
}

/** Puts the retained messages that match into a bridge's inbox, as a new subscription would get them. */
export async function replayRetained(
  deps: RetainedReplayDeps,
  connector: string,
  served: string,
  filters: readonly string[],
): Promise<void> {
  const large = new Limiter(1);
  const tenants =
    served === ALL_TENANTS
      ? new Set((await deps.journals.askAll("listRetainedTenants", null)).flat())
      : [served];
  for (const tenant of tenants) {
    for (const [at, filter] of filters.entries()) {
      const isNew = (topic: string): boolean =>
        !filters.slice(0, at).some((earlier) => matches(earlier, topic));
      let after: string | undefined;
      do {
        const page = await deps.retained.list(tenant, filter, { after, limit: PAGE_TOPICS });
        const replays = page.items.map(async ([topic, bytes]) => {
          const replay = (): Promise<void> => replayTopic(deps, connector, tenant, topic, bytes);
          if (isNew(topic)) await (bytes > LARGE_BYTES ? large.run(replay) : replay());
        });
        await Promise.all(replays);
        after = page.next;
      } while (after !== undefined);
    }
  }
}

/** A live value may pass the one that we read, so this ends only when ours has proved the newest. */
async function replayTopic(
  deps: RetainedReplayDeps,
  connector: string,
  tenant: string,
  topic: string,
  bytes: number,
): Promise<void> {
  for (let sentRevision: number | undefined; ;) {
    const value = await deps.retained.get(keys.retained(tenant, topic), bytes);
    if (value?.revision === sentRevision) return;
    sentRevision = value?.revision;
    const cleared = { topic, payload: "", qos: 1, retain: true } as const;
    await append(deps, connector, tenant, value?.message ?? createMessage(cleared, 0));
  }
}

async function append(
  { clock, journals, connectorAppender }: RetainedReplayDeps,
  name: string,
  tenant: string,
  message: Message,
): Promise<void> {
  const stamp = connectorAppender.stamp({ tenant, clientId: "" }, clock.nowMs());
  const parcel = { message, publisher: 0, stamp };
  const { status } = await appendToConnector(journals, name, "out", parcel, Priority.Ordinary);
  if (status === Status.Refused) connectorAppender.drop([{ name }]);
}
