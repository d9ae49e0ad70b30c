import type { DeliveryObserver } from "../observe/delivery-observer.ts";

const SLOTS_MIN = 2;
/** Never written to. It spares an array for each client that has nothing to acknowledge. */
const NO_SLOTS: (Flight | undefined)[] = [undefined];

export interface Flight {
  readonly packetId: number;
  /** Its place in the order of sending. */
  readonly number: number;
  awaits: "puback" | "pubrec" | "save" | "pubcomp";
  observer: DeliveryObserver | undefined;
}

/**
 * One client's unacknowledged messages, by packet id. Ids are given out in turn, so their low bits
 * serve as an index. A Map rehashes as they come and go, which was a tenth of a busy QoS 1 stream's cost.
 */
export class InFlight {
  size = 0;
  /** Its length is a power of two. */
  private slots = NO_SLOTS;
  /** Those whose slot was taken, as by a message that its client is slow to acknowledge. */
  private displaced: Map<number, Flight> | undefined;
  private lastNumber = 0;

  get(packetId: number): Flight | undefined {
    const flight = this.slots[packetId & (this.slots.length - 1)];
    return flight?.packetId === packetId ? flight : this.displaced?.get(packetId);
  }

  /** One that is in flight already keeps its place in the order. */
  set(packetId: number, awaits: Flight["awaits"], observer: Flight["observer"]): Flight {
    const known = this.get(packetId);
    if (known !== undefined) return Object.assign(known, { awaits, observer });
    if (this.slots === NO_SLOTS || this.size === this.slots.length) this.grow();
    const flight = { packetId, number: ++this.lastNumber, awaits, observer };
    this.place(flight);
    this.size++;
    return flight;
  }

  delete(flight: Flight): void {
    const at = flight.packetId & (this.slots.length - 1);
    if (this.slots[at] === flight) this.slots[at] = undefined;
    else if (!this.displaced?.delete(flight.packetId)) return;
    this.size--;
  }

  /** Call now and then, so that a burst leaves no memory behind. */
  shrink(): void {
    if (this.size === 0) this.clear();
  }

  clear(): void {
    [this.slots, this.displaced, this.size, this.lastNumber] = [NO_SLOTS, undefined, 0, 0];
  }

  /** In the order of sending. */
  all(): Flight[] {
    return [...this.slots, ...(this.displaced?.values() ?? [])]
      .filter((flight) => flight !== undefined)
      .sort((a, b) => a.number - b.number);
  }

  private place(flight: Flight): void {
    const at = flight.packetId & (this.slots.length - 1);
    if (this.slots[at] === undefined) this.slots[at] = flight;
    else (this.displaced ??= new Map()).set(flight.packetId, flight);
  }

  private grow(): void {
    const flights = this.size === 0 ? [] : this.all();
    this.slots = new Array<undefined>(Math.max(2 * this.size, SLOTS_MIN)).fill(undefined);
    this.displaced = undefined;
    for (const flight of flights) this.place(flight);
  }
}
