import type { Waiter } from "@dunlin/runtime";
import { FilterTrie, matchesUnder } from "@dunlin/topic";
import { connectorKey, servesTenant, type ConnectorDefinition } from "@dunlin/wire";
import type { CachedTopic, ConnectorTarget } from "./topic-cache.ts";

const NONE: readonly never[] = [];
/** All filters are kept under one name, since a connector may serve every tenant. */
const ANY = "";

interface Rule extends ConnectorTarget {
  readonly type: string;
  readonly tenant: string;
  readonly filter: string;
}

/** Which connectors send a topic out. They are few, so every edge has all their filters. */
export class ConnectorRoutes {
  private trie = new FilterTrie<Rule[]>();
  private rules: readonly Rule[] = NONE;
  private version = 0;
  /** Set until the first `replace`. */
  private waiters: Set<Waiter> | undefined = new Set();

  get isLoaded(): boolean {
    return this.waiters === undefined;
  }

  /** A name may come twice. Its connector then gets what either definition matches. */
  replace(definitions: readonly ConnectorDefinition[]): void {
    this.rules = definitions.flatMap(({ name, type, tenant, out }) =>
      out.map((filter) => ({ name, key: connectorKey(name, "out"), type, tenant, filter })),
    );
    this.trie = new FilterTrie();
    for (const rule of this.rules)
      this.trie.set(ANY, rule.filter, [...(this.trie.get(ANY, rule.filter) ?? []), rule]);
    this.version++;
    const waiters = this.waiters ?? NONE;
    this.waiters = undefined;
    for (const waiter of waiters) waiter.resume();
  }

  /** Undefined until the connectors are known. The waiter is then resumed. */
  of(topic: CachedTopic, waiter: Waiter): readonly ConnectorTarget[] | undefined {
    if (this.waiters !== undefined) return void this.waiters.add(waiter);
    if (this.rules.length === 0) return NONE;
    if (topic.connectorsVersion !== this.version) {
      topic.connectors = this.match(topic.tenant, topic.name);
      topic.connectorsVersion = this.version;
    }
    return topic.connectors;
  }

  /** One rule for each connector. */
  match(tenant: string, topic: string): readonly Rule[] {
    const found: Rule[] = [];
    for (const rules of this.trie.match(ANY, topic)) {
      for (const rule of rules)
        if (servesTenant(rule, tenant) && !found.some(({ key }) => key === rule.key))
          found.push(rule);
    }
    return found.length === 0 ? NONE : found;
  }

  /** True as well while they are not known. */
  hasFilterUnder(tenant: string, prefix: string): boolean {
    const isUnder = (rule: Rule): boolean =>
      servesTenant(rule, tenant) && matchesUnder(rule.filter, prefix);
    return !this.isLoaded || this.rules.some(isUnder);
  }
}
