import type { Scope } from "./scope.ts";

/** Asks peers the same question again and again. A silent one is not asked more until it has answered. */
export class Poller<Peer> {
  private readonly unanswered = new Set<Peer>();

  constructor(private readonly scope: Pick<Scope, "spawn">) {}

  get hasUnanswered(): boolean {
    return this.unanswered.size > 0;
  }

  poll(peers: Iterable<Peer>, ask: (peer: Peer) => Promise<void>): void {
    for (const peer of peers) {
      if (this.unanswered.has(peer)) continue;
      this.unanswered.add(peer);
      this.scope.spawn(ask(peer).finally(() => this.unanswered.delete(peer)));
    }
  }
}
