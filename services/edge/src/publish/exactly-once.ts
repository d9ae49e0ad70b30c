import { createHash } from "node:crypto";
import QuickLRU from "quick-lru";
import type { Message } from "@dunlin/protocol";
import type { Origin, ReceivedState } from "@dunlin/wire";
import type { Origins } from "./origins.ts";
import type { Publication } from "./publication.ts";

type Refusal = Pick<Publication, "packetId" | "message" | "wasRouted">;

interface Received {
  readonly origin: Origin;
  stage: "unrouted" | "routing" | "routed";
  readonly isResend?: boolean;
}

/** QuickLRU holds up to twice this many. A client that has sent that many more saw the refusal. */
const REFUSALS_KEPT = 1024;

const ROUTED: Received = { origin: { series: "", number: 0, floor: 0 }, stage: "routed" };

/**
 * The QoS 2 messages that a client has sent and not released (P3). A persistent session stores a
 * message's origin before it is routed. If the edge then dies, the client's resend is routed again
 * under that origin, and the inboxes that already have it pass over the second copy.
 */
export class ExactlyOnce {
  private readonly received = new Map<number, Received>();
  /** Refused, though some inbox may have them. The same message under that id is their resend. */
  private refused: QuickLRU<number, { origin: Origin; digest: string }> | undefined;
  /** Routed, but not yet stored as such. */
  private unsaved: Origin[] = [];

  /** `stored` is undefined for a session that ends with its connection. */
  constructor(
    private readonly origins: Origins,
    private readonly stored: ReceivedState | undefined,
  ) {
    for (const packetId of stored?.routed ?? []) this.received.set(packetId, ROUTED);
    for (const [packetId, series, number] of stored?.unrouted ?? []) {
      this.received.set(packetId, { origin: { series, number, floor: 0 }, stage: "unrouted" });
    }
    for (const [packetId, series, number, digest] of stored?.refused ?? [])
      this.remember(packetId, { series, number, floor: 0 }, digest);
  }

  /** The origin to route the message under, or undefined if it is a repeat [MQTT5-4.3.3-10]. */
  admit(packetId: number, message: Message): Origin | undefined {
    const known = this.received.get(packetId);
    if (known !== undefined && known.stage !== "unrouted") return undefined;
    const refused = this.refused?.peek(packetId);
    this.refused?.delete(packetId);
    const earlier =
      known ?? (refused && refused.digest === digestOf(message) ? refused : undefined);
    const origin = earlier?.origin ?? this.origins.create();
    this.received.set(packetId, { origin, stage: "routing", isResend: earlier !== undefined });
    return origin;
  }

  onRouted(packetId: number, origin: Origin): void {
    if (this.received.get(packetId)?.origin === origin) this.received.set(packetId, ROUTED);
    this.settle(origin);
  }

  /** A connected MQTT 5 client is told, and may use the id again. Others will resend. */
  onRefused({ packetId, message, wasRouted }: Refusal, origin: Origin, isTold: boolean): void {
    const known = this.received.get(packetId);
    if (known?.origin !== origin) return this.settle(origin);
    const mayReturn =
      this.stored !== undefined && (!isTold || wasRouted || known.isResend === true);
    if (mayReturn && !isTold) known.stage = "unrouted";
    else this.received.delete(packetId);
    if (mayReturn && isTold) this.remember(packetId, origin, digestOf(message));
    if (mayReturn) this.origins.abandon(origin);
    else this.settle(origin);
  }

  isRouting(packetId: number): boolean {
    return this.received.get(packetId)?.stage === "routing";
  }

  release(packetId: number): boolean {
    return this.received.delete(packetId);
  }

  checkpoint(): { state: ReceivedState; onSaved: () => void } {
    const state: ReceivedState = { routed: [], unrouted: [] };
    for (const [packetId, { stage, origin }] of this.received) {
      if (stage === "routed") state.routed.push(packetId);
      else state.unrouted.push([packetId, origin.series, origin.number]);
    }
    for (const [packetId, { origin, digest }] of this.refused?.entriesAscending() ?? []) {
      (state.refused ??= []).push([packetId, origin.series, origin.number, digest]);
    }
    const count = this.unsaved.length;
    const onSaved = (): void => {
      for (const origin of this.unsaved.splice(0, count)) this.origins.settle(origin);
    };
    return { state, onSaved };
  }

  private remember(packetId: number, origin: Origin, digest: string): void {
    this.refused ??= new QuickLRU({ maxSize: REFUSALS_KEPT });
    this.refused.set(packetId, { origin, digest });
  }

  private settle(origin: Origin): void {
    if (this.stored === undefined) this.origins.settle(origin);
    else this.unsaved.push(origin);
  }
}

function digestOf({ topic, payload }: Message): string {
  return createHash("sha256").update(`${topic}\0`).update(payload).digest("base64url").slice(0, 16);
}
