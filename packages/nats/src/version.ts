/** Older servers lack `sync_interval`, or let a replicated compare-and-set have several winners. */
export const NATS_VERSION_MIN = "2.10.27";

export function isNatsNewEnough(version: string, versionMin = NATS_VERSION_MIN): boolean {
  return /^\d/.test(version) && version.localeCompare(versionMin, "en", { numeric: true }) >= 0;
}
