// Deliberate faults in the product, which show that the simulation can fail. Each replaces a piece of
// source text as the simulation is bundled; the product has no switch for any of them.

export interface Breakage {
  readonly name: string;
  readonly file: string;
  /** It must be in the file exactly once. */
  readonly from: string;
  readonly to: string;
}

export const BREAKAGES: readonly Breakage[] = [
  {
    name: "puback-before-the-write",
    file: "services/edge/src/publish/router.ts",
    from: "return this.deps.inboxes.append(inbox, entry, edges, publication);",
    to: "return this.deps.inboxes.append(inbox, entry, edges, { onStored() {}, onRefused() {} }), publication.release();",
  },
  {
    name: "puback-before-the-other-edge",
    file: "services/edge/src/publish/router.ts",
    from: "message.qos > 0 ? publication.hold() : undefined);",
    to: "undefined);",
  },
  {
    name: "suback-before-the-announcement",
    file: "services/edge/src/routing/announcer.ts",
    from: "return interest.announcing ?? Promise.resolve();",
    to: "return Promise.resolve();",
  },
  {
    name: "suback-before-the-stored-route",
    file: "services/edge/src/subscribe/subscriptions.ts",
    from: "await this.deps.announcer.announceStored([tenant, subscription.filter]);",
    to: "const done = this.deps.announcer.announceStored([tenant, subscription.filter]); if (marks?.isRemoved) await done; else done.catch(() => {});",
  },
  {
    name: "no-invalidation",
    file: "services/edge/src/routing/lookups.ts",
    from: "this.changes.record(filters);",
    to: "",
  },
  {
    name: "no-fence-on-a-write",
    file: "packages/nats/src/write.ts",
    from: "if (expected !== undefined)",
    to: "if (expected === 0)",
  },
  {
    name: "acting-without-a-lease",
    file: "packages/cluster/src/membership/membership.ts",
    from: "this.renewedAtMs < this.leaseMs &&",
    to: "this.renewedAtMs < Infinity &&",
  },
  {
    name: "an-outage-kills-peers",
    file: "packages/cluster/src/membership/membership.ts",
    from: "if (!this.isRenewingSteadily()) this.peerLeases.clear();",
    to: "",
  },
  {
    name: "no-resend-on-a-link",
    file: "packages/cluster/src/links/channel.ts",
    from: "frame.sequence === this.received + 1) this.accept(frame);",
    to: "frame.sequence > this.received) (this.received = frame.sequence - 1), this.accept(frame);",
  },
  {
    name: "origin-not-stored",
    file: "services/edge/src/publish/ingress.ts",
    from: "return this.session.checkpoints?.save();",
    to: "return undefined;",
  },
  {
    name: "pubrel-before-the-checkpoint",
    file: "services/edge/src/delivery/inbox-feed.ts",
    from: "return this.checkpoints.save();",
    to: "return Promise.resolve();",
  },
  {
    name: "repeats-not-passed-over",
    file: "packages/store/src/seen-origins.ts",
    from: "if (number < seen.floor || seen.numbers.has(number)) return false;",
    to: "",
  },
  {
    name: "letting-go-too-soon",
    file: "services/edge/src/session/session.ts",
    from: "await this.ingress.answered().catch(report);",
    to: "",
  },
  {
    name: "will-of-a-dead-edge-forgotten",
    file: "services/edge/src/session/claims.ts",
    from: "      ...record,\n      offlineSinceMs,",
    to: "      ...record,\n      will: undefined,\n      offlineSinceMs,",
  },
  {
    name: "stale-replay",
    file: "services/edge/src/subscribe/replay.ts",
    from: "if (item !== undefined) item.isSuperseded = true;",
    to: "",
  },
  {
    name: "group-message-not-given-back",
    file: "services/edge/src/groups/assigner.ts",
    from: "      this.group.queue.giveBack(pending);\n    };",
    to: "      this.finish(pending);\n    };",
  },
  {
    name: "member-not-stored-first",
    file: "services/edge/src/groups/assigner.ts",
    from: "await stored.save();",
    to: "",
  },
  {
    name: "session-open-to-any-user",
    file: "services/edge/src/session/session-store.ts",
    from: "this.isForeign(found, request)",
    to: "false",
  },
  {
    name: "inbox-left-behind",
    file: "services/edge/src/delivery/inboxes.ts",
    from: "=== undefined) return 0;",
    to: "!== null) return 0;",
  },
  {
    name: "drop-not-reported",
    file: "services/edge/src/delivery/deliveries.ts",
    from: "&& !hasArrived)",
    to: "&& false)",
  },
  // The rest bring back faults that the simulation found.
  {
    name: "end-of-a-pull-lost",
    file: "packages/nats/src/scan.ts",
    from: " || hasLostEntries)",
    to: ")",
  },
  {
    name: "will-judged-by-a-slow-clock",
    file: "packages/store/src/session-deadlines.ts",
    from: "seconds === 0 ? 0 : ",
    to: "",
  },
  {
    name: "lease-left-behind",
    file: "packages/cluster/src/membership/membership.ts",
    from: "this.scope.spawn(tidy());",
    to: ";",
  },
  {
    name: "group-message-lost-with-an-edge",
    file: "services/edge/src/groups/assigner.ts",
    from: "else if (pending.item !== undefined)",
    to: "else if (false)",
  },
  {
    name: "unrouted-value-not-replayed",
    file: "services/edge/src/subscribe/replay.ts",
    from: "items.filter((item) => !hasCome(item)),",
    to: "items.filter((item) => !item.isLate),",
  },
];
