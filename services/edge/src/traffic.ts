import type { Traffic } from "@dunlin/cluster";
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
): Omit<Traffic, "onJournal"> {
  return {
    onPublish(tenant, message, nowMs) {
      const span =
        message.trace === undefined ? undefined : spans.begin(message.trace, "forward", "consumer");
      if (span !== undefined) message.trace = span.trace;
      local.deliver(topics.get(tenant, message.topic), message, "", nowMs);
      span?.end();
    },
    onShare(group, publisher, after, message) {
      directory.dispatchers.get(group)?.onShare(publisher, after, message);
    },
    onAssign(from, requestId, member, message, nowMs) {
      members.onAssign(member, message, (outcome) => from.report(requestId, outcome), nowMs);
    },
    onInboxAssign(from, requestId, member, index, untilFinished) {
      members.onInboxAssign(member, index, untilFinished, (outcome) =>
        from.report(requestId, outcome),
      );
    },
  };
}
