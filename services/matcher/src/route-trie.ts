import type { QoS } from "@dunlin/protocol";
import { FilterTrie } from "@dunlin/topic";
import type {
  GroupTarget,
  InboxTarget,
  Matches,
  MemberId,
  Patterns,
  Principal,
  Targets,
  Topics,
} from "@dunlin/wire";

/** One reason for a filter to be routed. Its key is unique among those of the filter. */
export type Subscriber = { readonly key: string } & (
  | { readonly kind: "edge"; readonly edge: MemberId }
  | { readonly kind: "tap"; readonly edge: MemberId }
  | { readonly kind: "online-members"; readonly edge: MemberId; readonly group: string }
  | { readonly kind: "inbox"; readonly target: InboxTarget }
  | {
      readonly kind: "stored-member";
      readonly group: string;
      readonly qos: QoS;
      readonly principal: Principal;
    }
);

/** Most filters have one subscriber, and a Map would more than double what they cost. */
type Subscribers = Subscriber | Map<string, Subscriber>;

function each(subscribers: Subscribers | undefined): Iterable<Subscriber> {
  if (subscribers === undefined) return [];
  return subscribers instanceof Map ? subscribers.values() : [subscribers];
}

/** Filter → the edges, inboxes and groups that want it, for all of a matcher's shards. */
export class RouteTrie {
  private readonly trie = new FilterTrie<Subscribers>();

  get filterCount(): number {
    return this.trie.size;
  }

  hasFilterUnder(tenant: string, prefix: string): boolean {
    return this.trie.hasFilterUnder(tenant, prefix);
  }

  add(tenant: string, filter: string, subscriber: Subscriber): void {
    const present = this.trie.get(tenant, filter);
    if (present instanceof Map) {
      present.set(subscriber.key, subscriber);
    } else if (present === undefined || present.key === subscriber.key) {
      this.trie.set(tenant, filter, subscriber);
    } else {
      this.trie.set(tenant, filter, new Map([present, subscriber].map((one) => [one.key, one])));
    }
  }

  remove(tenant: string, filter: string, key: string): void {
    const present = this.trie.get(tenant, filter);
    const isLast =
      present instanceof Map ? present.delete(key) && present.size === 0 : present?.key === key;
    if (isLast) this.trie.delete(tenant, filter);
  }

  removeFilters(isUnwanted: (tenant: string, filter: string) => boolean): void {
    for (const [tenant, filter] of this.trie.entries()) {
      if (isUnwanted(tenant, filter)) this.trie.delete(tenant, filter);
    }
  }

  removeEdges(isGone: (edge: MemberId) => boolean): void {
    for (const [tenant, filter, subscribers] of this.trie.entries()) {
      for (const subscriber of each(subscribers)) {
        const { key } = subscriber;
        if ("edge" in subscriber && isGone(subscriber.edge)) this.remove(tenant, filter, key);
      }
    }
  }

  match({ tenants, names }: Topics): Matches {
    const matches: Matches = { filters: [], counts: [], indexes: [] };
    const known = new Map<Subscribers, number>();
    names.forEach((name, at) => {
      const matched = this.trie.match(tenants[at]!, name);
      matches.counts.push(matched.length);
      for (const subscribers of matched) {
        let index = known.get(subscribers);
        if (index === undefined) {
          known.set(subscribers, (index = matches.filters.push(targetsOf(subscribers)) - 1));
        }
        matches.indexes.push(index);
      }
    });
    return matches;
  }

  matchPatterns(topics: Topics): Patterns {
    const patterns = topics.names.map((name, at) => this.trie.patternOf(topics.tenants[at]!, name));
    return { patterns, ...this.match(topics) };
  }

  storedQos(tenant: string, filter: string, group: string): QoS {
    const targets = targetsOf(this.trie.get(tenant, filter));
    return targets.groups?.find(([key]) => key === group)?.[2] ?? 0;
  }
}

function targetsOf(subscribers: Subscribers | undefined): Targets {
  const targets: Targets = {};
  let groups: Map<string, GroupTarget> | undefined;
  for (const subscriber of each(subscribers)) {
    if (subscriber.kind === "edge") {
      (targets.edges ??= []).push(subscriber.edge);
    } else if (subscriber.kind === "tap") {
      (targets.taps ??= []).push(subscriber.edge);
    } else if (subscriber.kind === "inbox") {
      (targets.inboxes ??= []).push(subscriber.target);
    } else {
      const group = (groups ??= new Map<string, GroupTarget>()).get(subscriber.group) ?? [
        subscriber.group,
        false,
        0,
        [],
      ];
      if (subscriber.kind === "online-members") group[1] = true;
      else if (subscriber.qos > 0) {
        if (subscriber.qos > group[2]) group[2] = subscriber.qos;
        group[3].push(subscriber.principal);
      }
      groups.set(subscriber.group, group);
    }
  }
  if (groups !== undefined) targets.groups = [...groups.values()];
  return targets;
}
