import { readFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { expect } from "vitest";
import { ROOT } from "../cli/command.ts";
import { numbered } from "../support/messages.ts";
import { until } from "../support/until.ts";

/** Publishes "0", "1", "2" and so on until it is stopped. A publish that fails is made again. */
export function startTraffic(publish: (text: string) => Promise<unknown>) {
  let [count, isStopped] = [0, false];
  const running = (async () => {
    for (; !isStopped; await sleep(5)) {
      await publish(String(count)).then(
        () => count++,
        () => {},
      );
    }
  })();
  return {
    /** Resolves when some more have been acknowledged. */
    goesOn() {
      const wanted = count + 20;
      return until("traffic to go on", () => count >= wanted);
    },
    /** Gives how many were acknowledged. */
    async stop() {
      isStopped = true;
      await running;
      return count;
    },
  };
}

/** At least once and in order: without its repeats, what arrived is exactly what was sent. */
export async function expectAllInOrder(arrived: () => string[] | Promise<string[]>, count: number) {
  await expect.poll(async () => [...new Set(await arrived())]).toEqual(numbered(count));
}

/** The examples in one language on a page of the manual. */
export function examplesOf(page: string, language: string): string[] {
  const text = readFileSync(join(ROOT, "docs", page), "utf8");
  return [...text.matchAll(/^```(\w+)\n(.*?)^```/gms)]
    .filter(([, name]) => name === language)
    .map(([, , body]) => body!);
}
