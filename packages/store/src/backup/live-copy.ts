// A backup is the store as it was at one instant, which is what a power failure would leave. So all
// that crosses partitions, such as a QoS 2 origin and the inboxes that it went to, is as consistent
// as it is after a crash. Nothing here needs to know what the records mean.
import { StartupError, type Scope } from "@dunlin/runtime";
import type { Entry } from "../ports.ts";

/** How long each attempt asks the owners to hold their writes. The first needs a quiet store. */
const PAUSES_MS = [0, 100, 100, 200, 200, 400, 400, 800, 800, 1000, 1000, 1000];
const BETWEEN_PAUSES_MS = 200;
/** A pause is asked for once catching up takes no longer than this, or has stopped getting quicker. */
const QUICK_ROUND_MS = 20;

/** An entry, or with no value, a marker that removes its key. */
export type Copied = Entry<Buffer | undefined>;

/** Reads a stream in order, as it grows. It passes over what is removed before it gets there. */
export interface Tail {
  /** Asks the stream's leader. */
  hasMore(): Promise<boolean>;
  /** A bounded run of entries, which may be empty. */
  pull(): Promise<{ entries: Copied[]; isAtHead: boolean }>;
}

export interface StreamCopy {
  readonly tail: Tail;
  write(entries: Copied[]): void;
}

export interface LiveCopyDeps {
  readonly scope: Scope;
  readonly journals: readonly StreamCopy[];
  readonly retained: StreamCopy;
  /** Asks every owner to write nothing for this long from now. 0 lets them go on. */
  pauseWrites(ms: number): void;
}

/**
 * Copies until it has the store as it was at one instant. A pause only makes such an instant likely.
 * It is the last look that proves it, so an owner that misses the request costs only another try.
 */
export async function copyLive(deps: LiveCopyDeps): Promise<void> {
  const { scope } = deps;
  const now = (): number => scope.clock.monotonicMs();
  for (const pauseMs of PAUSES_MS) {
    await comeNear(deps);
    const startedAtMs = now();
    if (pauseMs > 0) deps.pauseWrites(pauseMs);
    let isStill: boolean;
    try {
      do isStill = await catchUpIfStill(deps);
      while (!isStill && now() - startedAtMs < pauseMs);
    } finally {
      if (pauseMs > 0) deps.pauseWrites(0);
    }
    if (isStill) return;
    if (pauseMs > 0) await scope.sleep(BETWEEN_PAUSES_MS);
  }
  throw new StartupError(
    "The store never stood still for the backup: run it nearer to NATS, and check that its user may publish to dunlin.v1.>.",
  );
}

async function comeNear({ scope, journals, retained }: LiveCopyDeps): Promise<void> {
  for (let lastMs = Infinity; ;) {
    const startedAtMs = scope.clock.monotonicMs();
    await Promise.all([...journals, retained].map(catchUp));
    const tookMs = scope.clock.monotonicMs() - startedAtMs;
    if (tookMs <= QUICK_ROUND_MS || tookMs >= lastMs) return;
    lastMs = tookMs;
  }
}

/**
 * True if no journal grew while the bucket was read to its end. Each retained value is then in one
 * or the other, since the bucket gets only what a journal has stored. Trimming does no harm either:
 * what still waits is copied forward first, and so lies ahead of us.
 */
async function catchUpIfStill({ journals, retained }: LiveCopyDeps): Promise<boolean> {
  await Promise.all(journals.map(catchUp));
  while (await retained.tail.hasMore()) await catchUp(retained);
  const grown = await Promise.all(journals.map(({ tail }) => tail.hasMore()));
  return !grown.includes(true);
}

async function catchUp(copy: StreamCopy): Promise<void> {
  for (;;) {
    const { entries, isAtHead } = await copy.tail.pull();
    copy.write(entries);
    if (entries.length > 0 ? isAtHead : !(await copy.tail.hasMore())) return;
  }
}
