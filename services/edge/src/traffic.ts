import { Outcome, type Traffic } from "@dunlin/cluster";
import type { Spans } from "@dunlin/telemetry";
import type { Directory } from "./groups/directory.ts";
import type { Members } from "./groups/members.ts";
import type { LocalSubscribers } from "./routing/local-subscribers.ts";
import type { TopicCache } from "./routing/topic-cache.ts";

/** Hands what other edges send to the subscribers, dispatchers and group members here. */
export function edgeTraffic(
  spans: Spans,
  topics: Pick<TopicCache, "get">,
  local: Pick<LocalSubscribers, "deliver">,
  directory: Pick<Directory, "dispatchers">,
  members: Pick<Members, "onAssign" | "onInboxAssign">,
): Traffic {
  return {
    onPublish(tenant, message, nowMs) {
      const span =
        message.trace === undefined ? undefined : spans.begin(message.trace, "forward", "consumer");
      if (span !== undefined) message.trace = span.trace;
      local.deliver(topics.get(tenant, message.topic), message, "", nowMs);
      span?.end();
    },
    onShare(from, requestId, group, publisher, message) {
      const dispatcher = directory.dispatchers.get(group);
      from.report(requestId, dispatcher?.onShare(publisher, message) ?? Outcome.Gone);
    },
    onAssign(from, requestId, member, message, nowMs) {
      members.onAssign(member, message, (outcome) => from.report(requestId, outcome), nowMs);
    },
    onInboxAssign(from, requestId, member, revision, untilFinished) {
      members.onInboxAssign(member, revision, untilFinished, (outcome) =>
        from.report(requestId, outcome),
      );
    },
  };
}
