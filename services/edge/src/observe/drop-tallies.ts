import QuickLRU from "quick-lru";
import { coalesced, type Scope } from "@dunlin/runtime";
import { sumDrops, type Drop } from "@dunlin/wire";

/** Each round costs the store a sync, and some subscriptions drop messages all day. */
const SAVE_GAP_MS = 5000;
const SAVES_AT_ONCE = 256;
/** While the store does not answer. Past it, drops are only remembered. */
const UNSAVED_MAX = 100_000;
/** QuickLRU holds up to twice this many. */
const REMEMBERED_MAX = 20_000;

/** Resolves with false if the store has no inbox under that key, or can take nothing. */
export type SaveDrops = (key: string, drops: Drop[]) => Promise<boolean>;

/**
 * The drops of each session and group, by its key. The store keeps those of one that has an inbox,
 * and this edge remembers the rest. No drop is ever in both places, so a reader adds them up.
 */
export class DropTallies {
  private readonly unsaved = new Map<string, Drop[]>();
  private readonly saving = new Map<string, Promise<unknown>>();
  private readonly remembered = new QuickLRU<string, Drop[]>({ maxSize: REMEMBERED_MAX });

  constructor(
    private readonly scope: Scope,
    private readonly saveDrops: SaveDrops,
  ) {}

  /** For one that may have an inbox. */
  add(key: string, drop: Drop): void {
    if (!this.unsaved.has(key) && this.unsaved.size >= UNSAVED_MAX)
      return this.remember(key, [drop]);
    if (this.unsaved.size === 0) queueMicrotask(() => this.scope.spawn(this.saveAndRest()));
    this.unsaved.set(key, sumDrops(this.unsaved.get(key), [drop]));
  }

  remember(key: string, drops: readonly Drop[]): void {
    this.remembered.set(key, sumDrops(this.remembered.get(key), drops));
  }

  /** Resolves, once the store has all the others, with those that it does not keep. */
  async recall(key: string): Promise<Drop[]> {
    await this.save(key);
    return this.remembered.peek(key) ?? [];
  }

  /** Undefined if there is nothing to wait for. */
  save(key: string): Promise<unknown> | undefined {
    const drops = this.unsaved.get(key);
    if (drops === undefined) return this.saving.get(key);
    this.unsaved.delete(key);
    // A partition answers in order, so an earlier save of this key ends first.
    const saved = this.saveDrops(key, drops).then((isStored) => {
      if (!isStored) this.remember(key, drops);
      if (this.saving.get(key) === saved) this.saving.delete(key);
    });
    this.saving.set(key, saved);
    return saved;
  }

  async saveAll(): Promise<void> {
    const due = [...this.unsaved.keys()];
    for (let at = 0; at < due.length; at += SAVES_AT_ONCE)
      await Promise.all(due.slice(at, at + SAVES_AT_ONCE).map(async (key) => this.save(key)));
  }

  private readonly saveAndRest = coalesced(async (): Promise<void> => {
    while (this.unsaved.size > 0 && !this.scope.isOver) {
      await this.saveAll();
      await this.scope.sleep(SAVE_GAP_MS);
    }
  });
}
