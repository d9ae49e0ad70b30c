import type { Random } from "@dunlin/runtime";
import { randomId, type Origin } from "@dunlin/wire";

/**
 * Issues origins: the ids by which an inbox recognises a QoS 2 message that is routed twice. Each
 * carries a floor, below which no number in its series can come again.
 */
export class Origins {
  private series: string;
  private next = 0;
  /** Numbers that a publisher's resend could still have routed again. */
  private unsettled = new Set<number>();
  private floor = 0;

  constructor(private readonly random: Random) {
    this.series = randomId(random);
  }

  create(): Origin {
    const number = this.next++;
    this.unsettled.add(number);
    return { series: this.series, number, floor: this.floor };
  }

  settle({ series, number }: Origin): void {
    if (series !== this.series) return;
    this.unsettled.delete(number);
    while (this.floor < this.next && !this.unsettled.has(this.floor)) this.floor++;
  }

  /** This origin may come back at any time, so its series' floor must stay below it for good. */
  abandon({ series }: Origin): void {
    if (series !== this.series) return;
    this.series = randomId(this.random);
    this.next = this.floor = 0;
    this.unsettled = new Set();
  }
}
