import type { Entry, Follower } from "@dunlin/store";
import { Scan, type Scanned } from "./scan.ts";

/** Hands over each entry of a bucket, with no value, then each later write. */
export class BucketFollower implements Follower {
  private readonly scan: Scan;

  constructor(stream: Scanned, onEntry: (entry: Entry) => void, onRemoval: (key: string) => void) {
    this.scan = new Scan(stream, { onEntry, onRemoval, keysOnly: true });
    stream.jetStream.scope.spawn(this.follow());
  }

  restart(): void {
    this.scan.rewind();
  }

  private async follow(): Promise<never> {
    for (;;) await this.scan.pull();
  }
}
