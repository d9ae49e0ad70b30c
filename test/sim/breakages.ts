// Deliberate faults in the product, which show that the simulation can fail. Each replaces a piece of
// source text as the simulation is bundled; the product has no switch for any of them.

export interface Breakage {
  readonly name: string;
  readonly file: string;
  /** It must be in the file exactly once. */
  readonly from: string;
  readonly to: string;
  /** Two elections in a row can cost any run a lease, so a needless death shows only such a breakage. */
  readonly killsPeers?: true;
}

export const BREAKAGES: readonly Breakage[] = [
  {
    name: "puback-before-the-write",
    file: "packages/store/src/owner/outputs.ts",
    from: "this.writer(this.journal.newest, edge)",
    to: "this.writer(undefined, edge)",
  },
  {
    name: "delivery-before-the-write",
    file: "packages/store/src/owner/outputs.ts",
    from: "this.writer(this.journal.barrier, edge)",
    to: "this.writer(undefined, edge)",
  },
  {
    name: "batch-lands-twice",
    file: "packages/store/src/owner/batch.ts",
    from: "number <= earlier.highest",
    to: "false",
  },
  {
    name: "batch-not-sent-again",
    file: "packages/cluster/src/journal/partition-link.ts",
    from: "this.transmit(this.unanswered.at(at)!);",
    to: "if (at > 0) this.transmit(this.unanswered.at(at)!);",
  },
  {
    name: "trimmed-before-the-copy",
    file: "packages/store/src/log/cleaner.ts",
    from: "const due = await slotsByRecord(this.clock, this.journal.state.table, coveredThrough);",
    to: "const due = [];",
  },
  {
    name: "snapshot-forgets-an-inbox",
    file: "packages/store/src/state/snapshot.ts",
    from: "yield* writeInbox(entries, source);",
    to: "",
  },
  {
    name: "forgotten-sessions-take-all",
    file: "packages/store/src/owner/overflows.ts",
    from: 'if (!this.isWithinShare(inbox, offer)) return keepsAll(limits) ? "none" : "overShare";',
    to: "",
  },
  {
    name: "retained-past-the-limit",
    file: "packages/store/src/room/room.ts",
    from: "this.statedBytesMax = bytesMax ?? Infinity;",
    to: "this.statedBytesMax = (bytesMax ?? Infinity) * 8;",
  },
  {
    name: "no-fence-on-the-journal",
    file: "packages/nats/src/write.ts",
    from: 'headers["Nats-Expected-Last-Sequence"] = `${expected.ofStream}`;',
    to: "{}",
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
    from: 'await this.deps.journals.ask(sessionKey, "awaitRoutes", null);',
    to: "",
  },
  {
    name: "no-invalidation",
    file: "services/edge/src/routing/lookups.ts",
    from: "this.changes.record(filters);",
    to: "",
  },
  {
    name: "no-compare-on-a-claim",
    file: "packages/store/src/owner/commands.ts",
    from: "if ((session?.revision ?? 0) !== command.revision) return STALE;",
    to: "",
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
    from: "!this.isRenewingSteadily()) this.peerLeases.clear();",
    to: "false) this.peerLeases.clear();",
    killsPeers: true,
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
    name: "pubrel-before-the-write",
    file: "services/edge/src/delivery/inbox-feed.ts",
    from: "await this.reader.partition.release(this.reader.inbox, index);",
    to: "{ status: Status.Done };",
  },
  {
    name: "repeats-not-passed-over",
    file: "packages/store/src/owner/batch.ts",
    from: "inbox.seen?.has(origin)",
    to: "false",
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
    from: "(await reader.partition.command(assign)).status === Status.Refused",
    to: "false",
  },
  {
    name: "session-open-to-any-user",
    file: "services/edge/src/session/session-store.ts",
    from: "this.isForeign(found, request)",
    to: "false",
  },
  {
    name: "inbox-left-behind",
    file: "packages/store/src/state/state.ts",
    from: "    inbox.clear();\n",
    to: "",
  },
  {
    name: "drop-not-reported",
    file: "services/edge/src/delivery/deliveries.ts",
    from: "&& !hasArrived)",
    to: "&& false)",
  },
  {
    name: "bucket-history-of-one",
    file: "packages/nats/src/provision.ts",
    from: "BUCKET_HISTORY = 64",
    to: "BUCKET_HISTORY = 1",
  },
  {
    name: "lease-left-behind",
    file: "packages/cluster/src/membership/membership.ts",
    from: "this.scope.spawn(tidy());",
    to: ";",
  },
];
