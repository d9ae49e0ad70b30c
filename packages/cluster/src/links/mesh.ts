import type { Scope } from "@dunlin/runtime";
import {
  checkRequest,
  decodeFrame,
  encodeFrame,
  FRAME_HEADER_BYTES,
  subjects,
  type Answer,
  type CallName,
  type CallRequest,
  type Envelope,
  type Frame,
  type Handlers,
  type MemberId,
} from "@dunlin/wire";
import type { Membership } from "../membership/membership.ts";
import { membersOf } from "../membership/roster.ts";
import type { Transport } from "../ports.ts";
import { Link, type LinkHost, type Traffic } from "./link.ts";

const TICK_MS = 100;
const FRAME_BYTES_MAX = 256 * 1024;

type Call = [name: CallName, request: unknown];
type Reply = { answer: unknown } | { failure: string };
type AnyHandler = (request: unknown, from: MemberId) => unknown;

function refuseTraffic(): never {
  throw new Error("a message came for a member that takes none");
}

const NO_TRAFFIC: Traffic = {
  onPublish: refuseTraffic,
  onShare: refuseTraffic,
  onAssign: refuseTraffic,
  onInboxAssign: refuseTraffic,
  onJournal: refuseTraffic,
};

/** A link to every member of the roster. The link to ourselves does not cross NATS. */
export class Mesh implements LinkHost {
  readonly traffic = { ...NO_TRAFFIC };
  readonly bodyBytesMax: number;
  private readonly links = new Map<MemberId, Link>();
  private readonly handlers = new Map<string, AnyHandler>();
  /** The latest frame of each peer whose roster is newer than ours. */
  private readonly early = new Map<MemberId, Envelope>();
  private dirty: Link[] = [];

  constructor(
    private readonly transport: Transport,
    private readonly membership: Membership,
    private readonly scope: Scope,
  ) {
    this.bodyBytesMax = Math.min(FRAME_BYTES_MAX, transport.payloadBytesMax) - FRAME_HEADER_BYTES;
    transport.subscribe(subjects.link(membership.id), (bytes) => {
      try {
        this.receive(decodeFrame(bytes));
      } catch (cause) {
        scope.report(cause); // the frame was unreadable, and has reached no link
      }
    });
    membership.onChange(() => this.followRoster());
    this.followRoster();
    scope.every(TICK_MS, () => this.links.forEach((link) => link.tick()));
  }

  /** Undefined for a member that has left. */
  link(peer: MemberId): Link | undefined {
    return this.links.get(peer);
  }

  serve<Names extends CallName>(handlers: Handlers<Names>): void {
    for (const [name, handler] of Object.entries(handlers)) {
      this.handlers.set(name, handler as AnyHandler);
    }
  }

  takeTraffic(handlers: Partial<Traffic>): void {
    Object.assign(this.traffic, handlers);
  }

  /** Resolves with undefined if the peer leaves before it answers. */
  call<Name extends CallName>(
    peer: MemberId,
    name: Name,
    request: CallRequest<Name>,
  ): Promise<Answer<Name> | undefined> {
    return new Promise((resolve, reject) => {
      this.scope.signal.throwIfAborted();
      const link = this.links.get(peer);
      if (link === undefined) return resolve(undefined);
      link.call([name, request] satisfies Call, (value) => {
        const reply = value as Reply | undefined;
        if (reply && "failure" in reply) reject(new Error(`${name} failed: ${reply.failure}`));
        else resolve(reply?.answer as Answer<Name> | undefined);
      });
    });
  }

  /** Resolves, with the answers that are not null, when every edge has answered or left. */
  async callEdges<Name extends CallName>(
    name: Name,
    request: CallRequest<Name>,
  ): Promise<NonNullable<Answer<Name>>[]> {
    const asked = this.membership.roster.edges.map((edge) => this.call(edge, name, request));
    const answers: (Answer<Name> | undefined)[] = await Promise.all(asked);
    return answers.filter((answer) => answer !== undefined && answer !== null);
  }

  /** Asks the member of a role that `pick` (any number) selects, or another if that one leaves. */
  async callAny<Name extends CallName>(
    role: "edges" | "matchers",
    pick: number,
    name: Name,
    request: CallRequest<Name>,
  ): Promise<Answer<Name>> {
    for (;;) {
      const members = this.membership.roster[role];
      if (members.length === 0) {
        await this.membership.nextChange();
        continue;
      }
      const answer = await this.call(members[pick % members.length]!, name, request);
      if (answer !== undefined) return answer;
    }
  }

  /** Resolves when the edges have everything that we sent them. */
  async drained(): Promise<void> {
    const isBusy = (edge: MemberId): boolean => this.links.get(edge)?.isIdle === false;
    while (this.membership.roster.edges.some(isBusy)) await this.scope.sleep(10);
  }

  nowMs(): number {
    return this.scope.clock.nowMs();
  }

  flushSoon(link: Link): void {
    if (this.dirty.push(link) > 1) return;
    this.scope.clock.nextTurn(() => {
      const { dirty } = this;
      this.dirty = [];
      for (const each of dirty) each.flush();
    });
  }

  transmit(peer: MemberId, frame: Frame): void {
    if (this.scope.isOver) return;
    const envelope = {
      sender: this.membership.id,
      rosterRevision: this.membership.revision,
      frame,
    };
    if (peer === envelope.sender) queueMicrotask(() => this.receive(envelope));
    else if (this.transport.isUp)
      this.transport.publish(subjects.link(peer), encodeFrame(envelope));
  }

  onCall(from: Link, requestId: number, call: unknown): void {
    const answered = new Promise((resolve) => {
      const [name, request] = call as Call;
      const handler = this.handlers.get(name);
      if (handler === undefined) throw new Error(`this release does not know the call ${name}`);
      checkRequest(name, request);
      resolve(handler(request, from.peer));
    });
    answered
      .then((answer) => from.answer(requestId, { answer } satisfies Reply))
      .catch((error: unknown) =>
        from.answer(requestId, { failure: String(error) } satisfies Reply),
      );
  }

  /** A frame that is passed over here is sent again, unless its sender is dead. */
  private receive(envelope: Envelope): void {
    if (!this.membership.hasLease()) return;
    if (envelope.rosterRevision <= this.membership.revision) {
      return this.guarded(() => this.links.get(envelope.sender)?.receive(envelope.frame));
    }
    this.early.set(envelope.sender, envelope);
    this.scope.spawn(this.membership.refresh());
  }

  private followRoster(): void {
    for (const peer of membersOf(this.membership.roster)) {
      if (this.links.has(peer)) continue;
      const link = new Link(peer, this);
      this.links.set(peer, link);
      if (peer !== this.membership.id) this.flushSoon(link);
    }
    const gone = [...this.links.values()].filter((link) => !this.membership.has(link.peer));
    for (const link of gone) {
      this.links.delete(link.peer);
      link.isClosed = true;
    }
    // These two run other code, which must find that every listener has seen the new roster.
    queueMicrotask(() => {
      for (const link of gone) this.guarded(() => link.close());
      const early = [...this.early.values()];
      this.early.clear();
      for (const envelope of early) this.receive(envelope);
    });
  }

  /**
   * When a link's callback throws, a record is half handled or somebody waits for good. Ending our
   * scope makes that a crash, which peers and clients know how to recover from.
   */
  private guarded(work: () => void): void {
    try {
      work();
    } catch (err) {
      if (this.scope.isOver) return;
      this.scope.log.error({ err }, "a link's work failed; this process rejoins under a new id");
      this.scope.end();
    }
  }
}
