import { type FSWatcher, watch } from "node:fs";
import { basename, dirname } from "node:path";
import { stampOf, type Stamps } from "./snapshot.ts";

/** So many files cost nothing to look at on every poll. */
const FILES_PER_POLL = 16;

/**
 * Says, at a cost that does not grow with their number, whether files may have changed.
 *
 * Events alone, from `fs.watch` or a library over it, are not enough: a watch is lost when an
 * editor replaces its file or Kubernetes swaps a symlink above it, and network file systems send
 * none. A library's cure is a watch or a poll for each file, which is too dear for 10,000 policies.
 * So a few files are simply polled by path. Of many, each poll looks at their folders, which shows
 * any swap, rename, addition or removal, and at the next few files in turn. That leaves a write in
 * place: a watch on the folder reports it at once, and with no events it waits for the file's turn.
 */
export class ChangeDetector {
  readonly #files: [path: string, stamp: string][];
  readonly #folders: [path: string, stamp: string][] = [];
  readonly #watchers: FSWatcher[] = [];
  #next = 0;
  #hasEvent = false;

  constructor(stamps: Stamps) {
    this.#files = [...stamps];
    if (this.#isFew()) return;
    const paths = [...stamps.keys()];
    const names = new Set(paths.map((path) => basename(path)));
    for (const folder of new Set(paths.map((path) => dirname(path)))) {
      this.#watch(folder, names);
      this.#folders.push([folder, stampOf(folder)]);
    }
    // A change may have come since the stamps were taken, and before the watches began.
    this.#hasEvent = true;
  }

  /** The caller must look at every file when this is true, for it is not said twice. */
  poll(): boolean {
    if (this.#isFew()) return true;
    const start = this.#next;
    this.#next = start + FILES_PER_POLL < this.#files.length ? start + FILES_PER_POLL : 0;
    let mayHaveChanged = this.#hasEvent;
    this.#hasEvent = false;
    for (const entry of [...this.#folders, ...this.#files.slice(start, start + FILES_PER_POLL)]) {
      const stamp = stampOf(entry[0]);
      mayHaveChanged ||= stamp !== entry[1];
      entry[1] = stamp;
    }
    return mayHaveChanged;
  }

  close(): void {
    for (const watcher of this.#watchers) watcher.close();
  }

  #isFew(): boolean {
    return this.#files.length <= FILES_PER_POLL;
  }

  #watch(folder: string, names: ReadonlySet<string>): void {
    const onEvent = (_: string, name: string | null): void => {
      this.#hasEvent ||= name === null || names.has(name);
    };
    try {
      const watcher = watch(folder, { persistent: false }, onEvent);
      this.#watchers.push(watcher.on("error", () => (this.#hasEvent = true)));
    } catch {
      // The system has no watches, or none left. Polling finds every change, if later.
    }
  }
}
