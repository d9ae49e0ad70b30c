import { figuresOf } from "@dunlin/store";
import {
  MOVED,
  type MemberId,
  type PartitionAnswer,
  type PartitionCall,
  type PartitionQuery,
} from "@dunlin/wire";
import type { Cluster } from "../cluster.ts";
import { CONNECTOR_ANSWERS } from "./connector-answers.ts";
import { OPERATOR_ANSWERS } from "./operator-answers.ts";
import type { Ownership } from "./ownership.ts";
import type { ServedPartition } from "./served.ts";

const PAGE_TOPIC_BYTES_MAX = 64 * 1024;

type Answers = {
  [Name in PartitionCall]: (
    served: ServedPartition,
    query: PartitionQuery<Name>,
    from: MemberId,
  ) => PartitionAnswer<Name> | Promise<PartitionAnswer<Name>>;
};

const ANSWERS: Answers = {
  ...CONNECTOR_ANSWERS,
  ...OPERATOR_ANSWERS,
  readSessions: ({ partition }, keys) =>
    keys.map((key) => {
      const session = partition.state.sessions.get(key);
      if (session === undefined) return null;
      return { revision: session.revision, value: session.record, drops: session.inbox?.drops };
    }),
  readGroup: ({ partition }, key) => versioned(partition.state.groups.get(key)),
  readSubscriptions: ({ partition }, inbox) => [
    ...(partition.state.sessionOf(inbox)?.subscriptions?.values() ?? []),
  ],
  resumeSession: async ({ routes, partition: { state } }, inbox) => {
    if (routes.hasUnannounced(inbox)) await routes.announce();
    const session = state.sessionOf(inbox);
    const subscriptions = [...(session?.subscriptions?.values() ?? [])];
    return { subscriptions, missedCount: session?.inbox!.missedCount ?? 0 };
  },
  awaitRoutes: ({ routes }) => routes.announce().then(() => null),
  listStoredRoutes: ({ routes }, { shards, isFirst }, matcher) =>
    routes.list(matcher, shards, isFirst),
  readCopy: async ({ partition: { state, reader } }, { inbox, packetId }) => {
    for (let slot; (slot = state.sessionOf(inbox)?.copies?.get(packetId));) {
      const message = await reader.read(slot, state.table.recordOf(slot));
      if (message !== undefined) return message.toString("base64");
    }
    return null;
  },

  hasRetained: ({ partition: { state } }, filters) => ({
    found: filters.map(
      (each) => state.retained.index.page(...each, undefined, 1, 0).topics.length > 0,
    ),
    revision: state.revision,
  }),
  listRetained: ({ partition: { state } }, { tenant, filter, after, limit }) => {
    const { topics, done } = state.retained.index.page(
      tenant,
      filter,
      after,
      limit,
      PAGE_TOPIC_BYTES_MAX,
    );
    return { topics: topics.map((topic) => [topic, state.retained.sizeOf(tenant, topic)]), done };
  },
  readRetained: ({ partition: { state } }, keys) =>
    keys.map((key) => {
      const revision = state.retained.byKey.get(key)?.revision;
      if (revision === undefined) return null;
      const value = state.unwritten.retained.values.get(key)?.value;
      return value === undefined ? [revision] : [revision, value.toString("base64")];
    }),
  checkRetained: ({ partition }, key) => partition.lostRetained.check(key).then(() => null),
  awaitWriteBehind: ({ partition }) => partition.retainedWrites.whenRoomy().then(() => null),
  foreseeAppends: ({ partition }, query) => partition.foreseeAppends(query),
  partitionFigures: ({ partition }, tenants) => figuresOf(partition, tenants),
};

/** Answers questions about the partitions that this matcher owns. */
export function servePartitionCalls(
  mesh: Cluster["mesh"],
  ownership: Pick<Ownership, "whenServed">,
): void {
  for (const name of Object.keys(ANSWERS) as PartitionCall[]) {
    const answer = ANSWERS[name] as (
      served: ServedPartition,
      query: unknown,
      from: MemberId,
    ) => unknown;
    const handler = async (
      request: { partition: number; query: unknown },
      from: MemberId,
    ): Promise<unknown> => {
      const served = await ownership.whenServed(request.partition);
      if (served === undefined) return MOVED;
      return served.answer(() => answer(served, request.query, from));
    };
    mesh.serve({ [name]: handler } as object);
  }
}

function versioned<Value>(
  stored: { revision: number; record: Value } | undefined,
): { revision: number; value: Value } | null {
  return stored === undefined ? null : { revision: stored.revision, value: stored.record };
}
