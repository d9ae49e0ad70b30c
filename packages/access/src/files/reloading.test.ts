import { execFileSync } from "node:child_process";
import fs from "node:fs";
import { tmpdir } from "node:os";
import { basename, join } from "node:path";
import { setImmediate as nextTurn } from "node:timers/promises";
import { createLogger } from "@dunlin/telemetry";
import { beforeEach, describe, expect, onTestFinished, test, vi } from "vitest";
import { Reloading, SettingError } from "./reloading.ts";

const system = vi.hoisted(() => ({ statCount: 0, eventCount: 0, hasEvents: true }));
vi.mock("node:fs", async (original) => {
  const real = await original<typeof fs>();
  return {
    ...real,
    statSync: (path: string) => (system.statCount++, real.statSync(path)),
    watch: (path: string, options: object, listener: fs.WatchListener<string>) => {
      if (!system.hasEvents) throw new Error("not supported");
      return real.watch(path, options, listener).on("change", () => system.eventCount++);
    },
  };
});

const log = createLogger({ level: "silent", format: "json" });
const pass = (seconds: number) => vi.advanceTimersByTime(seconds * 1000);
type Files = Record<string, string>;

let root: string;
const path = (name: string) => join(root, "current", name);
beforeEach(() => {
  system.hasEvents = true;
  root = fs.mkdtempSync(join(tmpdir(), "dunlin-reloading-"));
  vi.useFakeTimers({ toFake: ["setInterval", "clearInterval"] });
  return () => {
    vi.useRealTimers();
    fs.rmSync(root, { recursive: true });
  };
});

/** Replaces the whole folder by a symlink's rename, as Kubernetes does. */
function swap(files: Files): void {
  const version = fs.mkdtempSync(join(root, "version-"));
  for (const [name, text] of Object.entries(files)) fs.writeFileSync(join(version, name), text);
  fs.symlinkSync(version, join(root, "next"));
  fs.renameSync(join(root, "next"), join(root, "current"));
}

function watching(files: Files, afterRead?: (files: Files) => void) {
  swap(files);
  const paths = () => fs.readdirSync(path("")).map(path);
  const load = (): Files => {
    const read = Object.fromEntries(
      paths().map((at) => [basename(at), fs.readFileSync(at, "utf8")]),
    );
    afterRead?.(read);
    return read;
  };
  const adopted: Files[] = [];
  const reloading = new Reloading({ setting: "dir", paths, load }, log, (each) =>
    adopted.push(each),
  );
  onTestFinished(() => reloading.close());
  return { reloading, adopted };
}

test.for<[string, string[]]>([
  ["empty", [""]],
  ["cut at a line's end", ["one\n"]],
  ["cut where the last line is repeated", ["one\nend\n"]],
  ["cut within a line", ["one\nend\ntwo\nend\nthr"]],
  ["edited at the top, and cut", ["a longer line than the whole file\n"]],
  ["grown past its old end, and cut", ["a\nb\nc\nd\none\n"]],
  ["in pieces", ["", "one\n", "one\nend\ntwo\nend\n", "one\nend\ntwo\nend\nmore\n"]],
])("a file that is %s for four seconds is not adopted", ([, steps]) => {
  const { adopted } = watching({ a: "one\nend\ntwo\nend\n" });
  for (const text of [...steps, "whole\n"]) {
    fs.writeFileSync(path("a"), text);
    pass(4);
  }
  pass(2);
  expect(adopted).toEqual([{ a: "whole\n" }]);
});

test.for([
  ["a line added", "one\ntwo\nthree\n", 1],
  ["a line taken from the top", "two\n", 1],
  ["the last line changed", "one\n2\n", 1],
  ["the last line removed", "one\n", 6],
  ["no last line end", "one\ntwo\nthree", 6],
] as const)("a new version with %s is adopted", ([, a, seconds]) => {
  const { adopted } = watching({ a: "one\ntwo\n" });
  swap({ a });
  pass(seconds);
  expect(adopted).toEqual([{ a }]);
});

test("a folder that is removed and copied again is adopted only whole", () => {
  const files = { allow: "a\n", deny: "b\n", more: "c\n" };
  const { adopted, reloading } = watching(files);
  fs.rmSync(join(root, "current"));
  pass(3);
  expect(reloading.failure).toBeUndefined();
  fs.mkdirSync(path(""));
  for (const [name, text] of Object.entries(files)) {
    pass(3);
    fs.writeFileSync(path(name), text);
  }
  pass(6);
  expect(adopted).toEqual([files]);
});

test("what changed while it was read is not adopted", () => {
  const { adopted } = watching({ a: "1\n" }, ({ a }) => {
    if (a === "1\n2\n") fs.appendFileSync(path("a"), "3\n");
  });
  fs.appendFileSync(path("a"), "2\n");
  pass(3);
  expect(adopted).toEqual([{ a: "1\n2\n3\n" }]);
});

test("a file that never rests is adopted all the same", () => {
  const { adopted } = watching({ a: "user\n" });
  for (let count = 0; count < 70; count++) {
    fs.appendFileSync(path("a"), "user\n");
    pass(0.5);
  }
  expect(adopted).toHaveLength(1);
});

test("a failure names its setting, is logged once, and passes with its cause", () => {
  const error = vi.spyOn(log, "error");
  onTestFinished(() => error.mockRestore());
  let isBad = false;
  const { reloading } = watching({ a: "1\n" }, () => {
    if (isBad) throw new SettingError("other", "Not yet valid.");
  });
  isBad = true;
  swap({ a: "2\n" });
  pass(100);
  const failure = { setting: "other", cause: "Not yet valid." };
  expect(reloading).toMatchObject({ current: { a: "1\n" }, failure });
  expect(error.mock.calls).toEqual([[failure, expect.any(String)]]);

  isBad = false;
  pass(31);
  expect(reloading).toMatchObject({ current: { a: "2\n" }, failure: undefined });
});

describe("many files", () => {
  const many = Object.fromEntries(Array.from({ length: 1000 }, (_, at) => [`f${at}`, "1\n"]));

  test("cost no more than a few when idle", () => {
    watching(many);
    pass(1);
    system.statCount = 0;
    pass(10);
    expect(system.statCount).toBeLessThan(1000);
  });

  test("a write in place is noticed at once, also after a swap", async () => {
    const { reloading } = watching(many);
    swap(many);
    pass(2);
    const { eventCount } = system;
    fs.appendFileSync(path("f999"), "2\n");
    while (system.eventCount === eventCount) await nextTurn();
    pass(1);
    expect(reloading.current.f999).toBe("1\n2\n");
  });

  function replace(): void {
    fs.writeFileSync(join(root, "new"), "1\n2\n");
    fs.renameSync(join(root, "new"), path("f999"));
  }
  test.for<[string, () => void, seconds: number]>([
    ["a swap", () => swap({ ...many, f999: "1\n2\n" }), 1],
    ["an editor's rename", replace, 1],
    ["a write in place", () => fs.appendFileSync(path("f999"), "2\n"), 17],
  ])("with no events, %s is noticed", ([, change, seconds]) => {
    system.hasEvents = false;
    const { reloading } = watching(many);
    pass(1);
    change();
    pass(seconds);
    expect(reloading.current.f999).toBe("1\n2\n");
  });
});

describe("a named pipe, whose second reading would wait for ever", () => {
  function watchingPipe() {
    swap({ plain: "1\n" });
    execFileSync("mkfifo", [path("pipe")]);
    const load = vi.fn();
    const paths = () => [path("plain"), path("pipe")];
    const watched = new Reloading({ setting: "tls-cert", paths, load }, log, () => {});
    onTestFinished(() => watched.close());
    return { watched, load };
  }

  test("is not read again because it was written to", () => {
    const { watched, load } = watchingPipe();
    fs.utimesSync(path("pipe"), 1, 1);
    pass(60);
    expect([load.mock.calls.length, watched.failure]).toEqual([1, undefined]);
  });

  test("fails the reload of a file that goes with it", () => {
    const { watched, load } = watchingPipe();
    fs.appendFileSync(path("plain"), "2\n");
    pass(60);
    expect(load).toHaveBeenCalledOnce();
    expect(watched.failure?.cause).toMatch(/pipe is a pipe, which can be read only once/);
  });
});
