import { coalesced } from "@dunlin/runtime";
import type { Entry, Follower } from "@dunlin/store";
import { Scan, type Scanned } from "./scan.ts";

const RECHECK_MS = 100;

/** Hands over each entry of a bucket, then each later write. It sees markers, but no erasures. */
export class BucketFollower implements Follower {
  private readonly scan: Scan;
  private onHead: (() => void) | undefined;

  constructor(
    private readonly stream: Scanned,
    onEntry: (entry: Entry) => void,
    onRemoval?: (key: string) => void,
  ) {
    this.scan = new Scan(stream, { onEntry, onRemoval, onHead: () => this.onHead?.() });
    stream.jetStream.scope.spawn(this.follow());
  }

  /** Resolves, with the bucket's last revision at the time, once all earlier writes were seen. */
  readonly caughtUp = coalesced(async (): Promise<number> => {
    const { lastRevision } = await this.stream.usage();
    // Passing that revision is not enough: a key that was rewritten meanwhile now lies beyond it.
    const isDone = (): boolean => this.scan.isAtHead && this.scan.cursor >= lastRevision;
    while (!isDone() && (await this.scan.hasMore()) && !isDone()) {
      await new Promise<void>((resolve) => {
        this.onHead = resolve;
        this.stream.jetStream.scope.clock.after(RECHECK_MS, resolve);
      });
    }
    return lastRevision;
  });

  /** Hands over every entry again. */
  restart(): void {
    this.scan.rewind();
  }

  private async follow(): Promise<never> {
    for (;;) await this.scan.pull();
  }
}
