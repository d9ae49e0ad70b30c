import { mkdirSync, mkdtempSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { nextFolderIn, removeOldBackups } from "./rotation.ts";

test("the newest whole backups stay, and so does whatever is not a dated backup", () => {
  const parent = mkdtempSync(join(tmpdir(), "dunlin-rotation-"));
  onTestFinished(() => rmSync(parent, { recursive: true }));
  const add = (folder: string, file: string) => {
    mkdirSync(folder);
    writeFileSync(join(folder, file), "");
    return folder;
  };
  const on = (day: number) => nextFolderIn(parent, new Date(Date.UTC(2030, 0, day)));
  for (const folder of [on(1), on(2), join(parent, "before the upgrade")])
    add(folder, "backup.json");
  add(on(3), "killed.records");
  const newest = add(on(4), "backup.json");
  add(on(5), "under way.records");

  expect(removeOldBackups(parent, newest, 2)).toEqual([on(3), on(1)]);

  expect(readdirSync(parent)).toEqual([
    "2030-01-02T000000.000Z",
    "2030-01-04T000000.000Z",
    "2030-01-05T000000.000Z",
    "before the upgrade",
  ]);
});
