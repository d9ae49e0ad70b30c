import type { Link, Receipt } from "@dunlin/cluster";
import type { Waiter } from "@dunlin/runtime";

/** The links on which a publisher has sent QoS 0 messages, which wait for no receipt of their own. */
export class UsedLinks implements Receipt {
  private links: Link[] = [];
  private hasUnmarked = false;
  private markCount = 0;
  private waiter: Waiter | undefined;

  add(link: Link): void {
    this.hasUnmarked = true;
    if (this.links.includes(link)) return;
    this.links = [...this.links.filter(({ isClosed }) => !isClosed), link];
  }

  /** Whether those messages have all arrived. If not, the waiter is resumed when they have. */
  haveDelivered(waiter: Waiter): boolean {
    if (this.hasUnmarked) for (const link of this.links) if (link.mark(this)) this.markCount++;
    this.hasUnmarked = false;
    this.waiter = waiter;
    return this.markCount === 0;
  }

  release(): void {
    if (--this.markCount === 0) this.waiter!.resume();
  }

  /** After this, none of those messages can land behind a later connection's (P5). */
  async received(): Promise<void> {
    await Promise.all(this.links.map((link) => link.received()));
  }
}
