import { mkdtempSync, rmSync, statSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { Ballast } from "./ballast.ts";

const KiB = 1024;

/** A disk of 1 MiB, whose ballast is 128 KiB in slices of 16. */
function newDisk() {
  const folder = mkdtempSync(join(tmpdir(), "dunlin-ballast-"));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  const totalBytes = 1024 * KiB;
  const held = () => statSync(join(folder, "ballast"), { throwIfNoEntry: false })?.size ?? 0;
  const free = () => totalBytes - disk.otherBytes - held();
  const ballast = new Ballast(folder, () => ({ totalBytes, freeBytes: free() }));
  const disk = { ballast, held, free, otherBytes: 0, fill: () => (disk.otherBytes += free()) };
  ballast.makeRoomToStart();
  return disk;
}

test("a full disk gets one slice, and gives it back only when it has room to spare", () => {
  const disk = newDisk();
  const { ballast } = disk;
  expect([disk.held(), ballast.isSpent]).toEqual([128 * KiB, false]);

  disk.fill();
  for (let look = 0; look < 5; look++) ballast.adjust();
  expect([disk.free(), ballast.isSpent, ballast.hasRoom]).toEqual([16 * KiB, true, true]);
  disk.otherBytes -= 16 * KiB;
  ballast.adjust();
  expect(ballast.isSpent).toBe(true);
  disk.otherBytes -= 16 * KiB;
  ballast.adjust();

  expect([disk.held(), ballast.isSpent]).toEqual([128 * KiB, false]);
});

test("a writer that takes all it is given leaves room for start after start", () => {
  const disk = newDisk();
  for (let look = 0; look < 20; look++) {
    disk.fill();
    disk.ballast.adjust();
  }
  expect([disk.held(), disk.ballast.hasRoom]).toEqual([64 * KiB, false]);

  const given = Array.from({ length: 5 }, () => {
    disk.fill();
    disk.ballast.makeRoomToStart();
    return disk.free() / KiB;
  });

  expect(given).toEqual([16, 16, 16, 8, 4]);
});
