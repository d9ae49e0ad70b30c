import type { Message, QoS } from "@dunlin/protocol";
import { mix } from "@dunlin/topic";
import type { GroupMember, MemberId } from "@dunlin/wire";
import type { Rights } from "../tenants/rights.ts";

/** One member's share of the dispatcher's memory, whatever its window. */
const MEMBER_BYTES_MAX = 4 * 1024 * 1024;
/** A publisher that must stay with a busy member holds up the group only past this many messages. */
const STICKY_WINDOW = 4096;

export interface Offer {
  message: Message;
  readonly publisher: number;
  /** The members that have given it back. */
  declined: Set<MemberState> | undefined;
}

/** A member, and what it holds. */
export class MemberState {
  heldCount = 0;
  heldBytes = 0;
  /** A member has two paths, direct and by its inbox, and neither may overtake the other (P4). */
  directCount = 0;
  unsentMoveCount = 0;
  readonly hash: number;

  constructor(
    readonly edge: MemberId,
    public member: GroupMember,
    readonly rights: Pick<Rights, "mayReceive" | "reload">,
  ) {
    this.hash = Buffer.from(member.session, "base64url").readInt32BE();
  }

  /** QoS 2 reaches a persistent member through its inbox, so that it can finish on any edge. */
  takesByInbox(qos: QoS): boolean {
    return qos === 2 && this.member.qos === 2 && this.member.inbox !== undefined;
  }

  /** A member that may not read a message, or cannot, does not use up the group's copy. */
  suits({ message, declined }: Offer): boolean {
    return !declined?.has(this) && this.rights.mayReceive(message.topic);
  }

  hasRoom(qos: QoS, window: number): boolean {
    if ((this.takesByInbox(qos) ? this.directCount : this.unsentMoveCount) > 0) return false;
    return !this.isFull(window);
  }

  isFull(window: number): boolean {
    return this.heldCount >= window || this.heldBytes >= MEMBER_BYTES_MAX;
  }
}

/** Chooses the member for each message. */
export class Rotation {
  /** By session, so that the order is the same under every dispatcher. */
  states: MemberState[] = [];
  private next = 0;

  /** `cursor` is the session that was chosen last. */
  constructor(
    private readonly strategy: "round-robin" | "sticky",
    public cursor: string,
  ) {}

  get size(): number {
    return this.states.length;
  }

  has(state: MemberState): boolean {
    return this.states.includes(state);
  }

  add(edge: MemberId, member: GroupMember, rights: MemberState["rights"]): void {
    const present = this.states.find(
      (state) => state.edge === edge && state.member.id === member.id,
    );
    if (present !== undefined) return void (present.member = member);
    this.states.splice(this.indexAfter(member.session), 0, new MemberState(edge, member, rights));
    this.next = this.indexAfter(this.cursor);
  }

  remove(isGone: (state: MemberState) => boolean): void {
    this.states = this.states.filter((state) => !isGone(state));
    this.next = this.indexAfter(this.cursor);
  }

  /** The members that are full. If none is, the next message waits for one that is busy. */
  laggards(): MemberState[] {
    const full = this.states.filter((state) =>
      state.isFull(this.strategy === "sticky" ? STICKY_WINDOW : state.member.window),
    );
    return full.length > 0 ? full : this.states.filter((state) => state.heldCount > 0);
  }

  hasCandidate(offer: Offer): boolean {
    return this.states.some((state) => state.suits(offer));
  }

  /** Undefined if the message must wait for room. */
  choose(offer: Offer): MemberState | undefined {
    if (this.strategy === "sticky") return this.chooseByPublisher(offer);
    const { states } = this;
    for (let step = 0; step < states.length; step++) {
      const index = (this.next + step) % states.length;
      const state = states[index]!;
      if (!state.hasRoom(offer.message.qos, state.member.window) || !state.suits(offer)) continue;
      this.next = index + 1;
      this.cursor = state.member.session;
      return state;
    }
    return undefined;
  }

  /** Rendezvous hashing: a publisher moves only if its member leaves or a better one joins. */
  private chooseByPublisher(offer: Offer): MemberState | undefined {
    let best: MemberState | undefined;
    let bestScore = -1;
    for (const state of this.states) {
      const score = mix(state.hash ^ offer.publisher) >>> 0;
      if (score > bestScore && state.suits(offer)) [best, bestScore] = [state, score];
    }
    return best?.hasRoom(offer.message.qos, STICKY_WINDOW) ? best : undefined;
  }

  private indexAfter(session: string): number {
    const index = this.states.findIndex((state) => state.member.session > session);
    return index === -1 ? this.states.length : index;
  }
}
