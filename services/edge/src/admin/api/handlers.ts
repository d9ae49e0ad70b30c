import type { EndpointName, Output, Parsed, StreamName } from "@dunlin/admin";
import type { Operations } from "../operations.ts";
import type { Feed } from "./feed.ts";
import { gatherTraces } from "./gather-traces.ts";

type Handlers = {
  [Name in Exclude<EndpointName, StreamName>]: (
    operations: Operations,
    request: Parsed<Name>,
  ) => Promise<Output<Name>>;
};

/** Each resolves, with the way to stop, once it is feeding. */
type StreamHandlers = {
  [Name in StreamName]: (
    operations: Operations,
    request: Parsed<Name>,
    feed: Feed,
  ) => Promise<() => void>;
};

const done = (): Record<string, never> => ({});

export const handlersFor = (version: string): Handlers & StreamHandlers => ({
  status: async (operations) => ({ version, ...(await operations.status()) }),
  listTenants: (operations, request) => operations.listTenants(request),
  listClients: (operations, request) => operations.listClients(request),
  showClient: (operations, request) => operations.showClient(request),
  kickClient: (operations, request) => operations.kickClient(request).then(done),
  listSessions: (operations, request) => operations.listSessions(request),
  deleteSession: (operations, request) => operations.deleteSession(request).then(done),
  listRetained: (operations, request) => operations.listRetained(request, request.payloadBytes),
  browseRetained: (operations, request) => operations.browseRetained(request),
  getRetained: (operations, { tenant, topic, payloadBytes }) =>
    operations.getRetained(tenant, topic, payloadBytes),
  deleteRetained: (operations, { tenant, topic }) =>
    operations.deleteRetained(tenant, topic).then(done),
  listGroups: (operations, request) => operations.listGroups(request),
  explain: (operations, request) => operations.explain(request),
  rebalance: async (operations, { countMax }) => ({ edges: await operations.rebalance(countMax) }),
  publish: async (operations, { tenant, messages, isDryRun }) => {
    if (isDryRun) operations.check(messages);
    return { outcomes: isDryRun ? [] : await operations.publish(tenant, messages) };
  },
  watch: (operations, { tenant, filter, payloadBytes }, feed) =>
    operations.watch(tenant, filter, (view) => {
      feed.send(() => ({ type: "message", atMs: Date.now(), message: view(payloadBytes) }));
    }),
  trace: (operations, request, feed) => operations.trace(request, gatherTraces(feed)),
});
