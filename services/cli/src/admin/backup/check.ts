import { z } from "zod";
import { awaitsMigration } from "@dunlin/migration";
import type { StoreAccess } from "@dunlin/nats";
import { StartupError } from "@dunlin/runtime";
import { Records, type Bucket } from "@dunlin/store";
import { REGISTRY, streams } from "@dunlin/wire";
import { findLiveStore } from "./live-store.ts";
import { checkRegistry } from "./registry.ts";
import { reportOn, type Report } from "./report.ts";

const cursorSchema = z.object({ cursor: z.string() });

/** Reads all of a store, and changes nothing. */
export async function checkStore(access: StoreAccess): Promise<Report> {
  if (await awaitsMigration(access.catalog)) {
    throw new StartupError(
      "This is a store of release 0.1: start this release, which reads all of it as it migrates it.",
    );
  }
  const store = await findLiveStore(access);
  const report = await reportOn(store, "Reading");
  report.findings.unshift(...store.missing.map((name) => `${name}: the stream is missing.`));
  await checkRegistry(await access.find(REGISTRY), report);
  const groups = await access.find(streams.groups);
  for (const key of groups ? await findDamagedCursors(groups) : []) {
    report.findings.push(
      `${streams.groups.name}: the cursor ${key} is damaged. The journal has it too, so nothing is lost.`,
    );
  }
  return report;
}

async function findDamagedCursors(groups: Bucket): Promise<Set<string>> {
  const [records, damaged] = [new Records(groups, "cursor", cursorSchema), new Set<string>()];
  await groups.scan({
    onEntry(entry) {
      try {
        // One that release 0.1 wrote stays until its group's owner replaces it.
        if ((JSON.parse(entry.value.toString()) as { v: unknown }).v !== 1) records.decode(entry);
        damaged.delete(entry.key);
      } catch {
        damaged.add(entry.key);
      }
    },
  });
  return damaged;
}
