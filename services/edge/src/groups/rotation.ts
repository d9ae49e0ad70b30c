import { Publish5Writer, type Message, type QoS } from "@dunlin/protocol";
import { mix } from "@dunlin/topic";
import type { GroupMember, MemberId } from "@dunlin/wire";
import { idsOf } from "../routing/recipient.ts";
import type { Rights } from "../tenants/rights.ts";

/** One member's share of the dispatcher's memory, whatever its window. */
const MEMBER_BYTES_MAX = 4 * 1024 * 1024;
/** With the sticky strategy, a member may hold this many messages before the group waits for it. */
const STICKY_WINDOW = 4096;

export interface Assignable {
  message: Message;
  readonly publisher: number;
  /** The members that have given it back. */
  declined: Set<MemberState> | undefined;
}

/** QoS 2 reaches a persistent member through its inbox, so that it can finish on any edge. */
function takesByInbox(member: GroupMember, qos: QoS): boolean {
  return qos === 2 && member.qos === 2 && member.inbox !== undefined;
}

/** A member hands back what is too large for it, but not from its inbox. That is checked beforehand. */
export function isTooLargeToMove(member: GroupMember, message: Message): boolean {
  const { packetBytesMax, subscriptionId } = member;
  if (packetBytesMax === undefined || !takesByInbox(member, message.qos)) return false;
  return !new Publish5Writer(packetBytesMax, 0).fits(message, 1, idsOf(subscriptionId));
}

/** A member as its dispatcher sees it, with the messages that it has not yet acknowledged. */
export class MemberState {
  heldCount = 0;
  heldBytes = 0;
  /** A member has two paths, direct and by its inbox, and neither may overtake the other (P4). */
  directCount = 0;
  unsentMoveCount = 0;
  readonly hash: number;

  constructor(
    readonly edge: MemberId,
    public info: GroupMember,
    readonly rights: Pick<Rights, "mayReceive" | "reload">,
  ) {
    this.hash = Buffer.from(info.session, "base64url").readInt32BE();
  }

  takesByInbox(qos: QoS): boolean {
    return takesByInbox(this.info, qos);
  }

  /** A member that may not read a message, or cannot, does not use up the group's copy. */
  suits({ message, declined }: Assignable): boolean {
    if (declined?.has(this) || isTooLargeToMove(this.info, message)) return false;
    return this.rights.mayReceive(message.topic);
  }

  hasRoom(qos: QoS, window: number): boolean {
    if ((this.takesByInbox(qos) ? this.directCount : this.unsentMoveCount) > 0) return false;
    return this.heldCount < window && this.heldBytes < MEMBER_BYTES_MAX;
  }
}

/** Chooses the member for each message. */
export class Rotation {
  /** By session, so that the order is the same under every dispatcher. */
  members: MemberState[] = [];
  private next = 0;

  /** `cursor` is the session that was chosen last. */
  constructor(
    private readonly strategy: "round-robin" | "sticky",
    public cursor: string,
  ) {}

  get size(): number {
    return this.members.length;
  }

  has(member: MemberState): boolean {
    return this.members.includes(member);
  }

  add(edge: MemberId, info: GroupMember, rights: MemberState["rights"]): void {
    const present = this.members.find(
      (member) => member.edge === edge && member.info.id === info.id,
    );
    if (present !== undefined) return void (present.info = info);
    this.members.splice(this.indexAfter(info.session), 0, new MemberState(edge, info, rights));
    this.next = this.indexAfter(this.cursor);
  }

  remove(isGone: (member: MemberState) => boolean): void {
    this.members = this.members.filter((member) => !isGone(member));
    this.next = this.indexAfter(this.cursor);
  }

  hasCandidate(pending: Assignable): boolean {
    return this.members.some((member) => member.suits(pending));
  }

  /** Undefined if the message must wait for room. */
  choose(pending: Assignable): MemberState | undefined {
    if (this.strategy === "sticky") return this.chooseByPublisher(pending);
    const { members } = this;
    for (let step = 0; step < members.length; step++) {
      const index = (this.next + step) % members.length;
      const member = members[index]!;
      if (!member.hasRoom(pending.message.qos, member.info.window) || !member.suits(pending))
        continue;
      this.next = index + 1;
      this.cursor = member.info.session;
      return member;
    }
    return undefined;
  }

  /** Rendezvous hashing: a publisher moves only if its member leaves or a better one joins. */
  private chooseByPublisher(pending: Assignable): MemberState | undefined {
    let best: MemberState | undefined;
    let bestScore = -1;
    for (const member of this.members) {
      const score = mix(member.hash ^ pending.publisher) >>> 0;
      if (score > bestScore && member.suits(pending)) [best, bestScore] = [member, score];
    }
    return best?.hasRoom(pending.message.qos, STICKY_WINDOW) ? best : undefined;
  }

  private indexAfter(sessionKey: string): number {
    const index = this.members.findIndex((member) => member.info.session > sessionKey);
    return index === -1 ? this.members.length : index;
  }
}
