import type { QoS } from "@dunlin/protocol";
import { mix } from "@dunlin/topic";
import type { GroupMember, MemberId } from "@dunlin/wire";
import type { Rights } from "../tenants/rights.ts";
import type { Job } from "./group-queue.ts";

/** One member's share of the dispatcher's memory, whatever its window. */
const SEAT_BYTES_MAX = 4 * 1024 * 1024;
/** A publisher that must stay with a busy member holds up the group only past this many messages. */
const STICKY_WINDOW = 4096;

type Offer = Pick<Job, "message" | "publisher" | "declined">;

/** A member, and what it holds. */
export class Seat {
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
    return this.heldCount >= window || this.heldBytes >= SEAT_BYTES_MAX;
  }
}

/** Chooses the member for each message. */
export class Rotation {
  /** By session, so that the order is the same under every dispatcher. */
  seats: Seat[] = [];
  private next = 0;

  /** `cursor` is the session that was chosen last. */
  constructor(
    private readonly strategy: "round-robin" | "sticky",
    public cursor: string,
  ) {}

  get size(): number {
    return this.seats.length;
  }

  has(seat: Seat): boolean {
    return this.seats.includes(seat);
  }

  add(edge: MemberId, member: GroupMember, rights: Seat["rights"]): void {
    const present = this.seats.find((seat) => seat.edge === edge && seat.member.id === member.id);
    if (present !== undefined) return void (present.member = member);
    this.seats.splice(this.indexAfter(member.session), 0, new Seat(edge, member, rights));
    this.next = this.indexAfter(this.cursor);
  }

  remove(isGone: (seat: Seat) => boolean): void {
    this.seats = this.seats.filter((seat) => !isGone(seat));
    this.next = this.indexAfter(this.cursor);
  }

  /** The members that are full. If none is, the next message waits for one that is busy. */
  laggards(): Seat[] {
    const full = this.seats.filter((seat) =>
      seat.isFull(this.strategy === "sticky" ? STICKY_WINDOW : seat.member.window),
    );
    return full.length > 0 ? full : this.seats.filter((seat) => seat.heldCount > 0);
  }

  hasCandidate(offer: Offer): boolean {
    return this.seats.some((seat) => seat.suits(offer));
  }

  /** Undefined if the message must wait for room. */
  choose(offer: Offer): Seat | undefined {
    if (this.strategy === "sticky") return this.chooseByPublisher(offer);
    const { seats } = this;
    for (let step = 0; step < seats.length; step++) {
      const index = (this.next + step) % seats.length;
      const seat = seats[index]!;
      if (!seat.hasRoom(offer.message.qos, seat.member.window) || !seat.suits(offer)) continue;
      this.next = index + 1;
      this.cursor = seat.member.session;
      return seat;
    }
    return undefined;
  }

  /** Rendezvous hashing: a publisher moves only if its member leaves or a better one joins. */
  private chooseByPublisher(offer: Offer): Seat | undefined {
    let best: Seat | undefined;
    let bestScore = -1;
    for (const seat of this.seats) {
      const score = mix(seat.hash ^ offer.publisher) >>> 0;
      if (score > bestScore && seat.suits(offer)) [best, bestScore] = [seat, score];
    }
    return best?.hasRoom(offer.message.qos, STICKY_WINDOW) ? best : undefined;
  }

  private indexAfter(session: string): number {
    const index = this.seats.findIndex((seat) => seat.member.session > session);
    return index === -1 ? this.seats.length : index;
  }
}
