import { FilterTrie } from "@dunlin/topic";
import type { Route } from "./route.ts";

const BYTES_MAX = 8 * 1024 * 1024;
const NODE_BYTES = 100;
const ROUTE_BYTES = 300;
const RECIPIENT_BYTES = 200;

export interface PatternRoute {
  readonly route: Route;
  /** Of the change log, before the matchers were asked. */
  readonly version: number;
}

/**
 * Routes that each hold for all the topics of a pattern, such as `replies/+`, so that a topic which is
 * used once needs no lookup. Nothing here is invalidated: a topic takes the route with its version,
 * and is then checked against the change log as any cached topic is. When full, it starts afresh.
 */
export class PatternRoutes {
  private trie = new FilterTrie<PatternRoute>();
  private bytes = 0;

  constructor(private readonly bytesMax = BYTES_MAX) {}

  /** The newest, if several patterns match. */
  find(tenant: string, topic: string): PatternRoute | undefined {
    let newest: PatternRoute | undefined;
    for (const each of this.trie.match(tenant, topic)) {
      if (newest === undefined || each.version > newest.version) newest = each;
    }
    return newest;
  }

  add(tenant: string, pattern: string, { route, version }: PatternRoute): void {
    if (this.bytes > this.bytesMax) [this.trie, this.bytes] = [new FilterTrie(), 0];
    const { nodeCount } = this.trie;
    this.trie.set(tenant, pattern, { route, version });
    const recipientCount = route.groups.reduce(
      (count, [, , , storedMembers]) => count + 1 + storedMembers.length,
      route.inboxes.length,
    );
    this.bytes += (this.trie.nodeCount - nodeCount) * NODE_BYTES + pattern.length * 2;
    this.bytes += ROUTE_BYTES + recipientCount * RECIPIENT_BYTES;
  }
}
