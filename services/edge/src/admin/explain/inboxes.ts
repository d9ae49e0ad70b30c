// What would become of a message in the inboxes that the router would send it to. Their partitions'
// owners are asked, with the requests that the router would make.
import { askPartition } from "@dunlin/cluster";
import { parcelBytesOf, type InboxFate, type InboxLimits } from "@dunlin/wire";
import type { Cluster } from "../../cluster.ts";
import type { Journals } from "../../journal/journals.ts";
import type { Router } from "../../publish/router.ts";
import { byTarget } from "../../routing/recipient.ts";
import type { Route } from "../../routing/route.ts";
import type { ConnectorTarget } from "../../routing/topic-cache.ts";
import type { Supposed } from "./hypothesis.ts";

export interface InboxesDeps {
  readonly cluster: Cluster;
  readonly journals: Pick<Journals, "of">;
  readonly limits: InboxLimits;
  readonly router: Pick<Router, "appender" | "hasRoom" | "mayWait">;
}

/** Each has only those for which the message would be stored. */
export interface InboxFates {
  readonly byClientId: ReadonlyMap<string, InboxFate>;
  /** Of groups and connectors. */
  readonly byKey: ReadonlyMap<string, InboxFate>;
}

export async function foreseeInboxes(
  { cluster, journals, limits, router }: InboxesDeps,
  route: Route,
  connectors: readonly ConnectorTarget[],
  { message, publisherSession }: Supposed,
): Promise<InboxFates> {
  const { topic, qos } = message;
  const { inboxBytesMax, inboxOverflow } = limits;
  const query = {
    bytes: parcelBytesOf(message),
    isExpendable: qos === 0,
    inboxBytesMax,
    inboxOverflow,
  };
  const sessions = route.inboxes
    .filter((each) => qos > 0 && router.appender.wayTo(each, publisherSession, topic) === "stored")
    .map(({ target }) => target);
  const groups = route.groups.filter(
    (group) => qos > 0 && (group[1] || router.mayWait(group, topic)),
  );
  const keys = [...groups.map(([key]) => key), ...connectors.map(({ key }) => key)];

  const byClientId = new Map<string, InboxFate>();
  const byKey = new Map<string, InboxFate>();
  const sessionsByPartition = byTarget(sessions, ({ partition }) => partition);
  const keysByPartition = byTarget(keys, (key) => journals.of(key).number);
  const ask = async (partition: number): Promise<void> => {
    const [targets = [], own = []] = [
      sessionsByPartition.get(partition),
      keysByPartition.get(partition),
    ];
    const requests = [targets.map(({ inbox }) => inbox), ...own.map((key) => [key])];
    const [forSessions, ...forKeys] = router.hasRoom(false)
      ? await askPartition(cluster, partition, "foreseeAppends", { ...query, requests })
      : requests.map((inboxes) => inboxes.map((): InboxFate => "refused"));
    targets.forEach(({ principal }, at) => byClientId.set(principal.clientId, forSessions![at]!));
    own.forEach((key, at) => byKey.set(key, forKeys[at]![0]!));
  };
  await Promise.all(
    [...new Set([...sessionsByPartition.keys(), ...keysByPartition.keys()])].map(ask),
  );
  return { byClientId, byKey };
}
