import type { views } from "@dunlin/admin";
import { warningEvery, type Logger } from "@dunlin/telemetry";

const WARNING_GAP_MS = 1000;

type Counts = views.ConnectorRun["counts"];
type Mishap = "setAside" | "expired" | "discarded";

const WARNINGS: Record<Mishap, string> = {
  setAside: "the far side refused a message, so it is set aside",
  expired: "a message expired before the far side could have it",
  discarded: "a message from the far side cannot be published",
};

/** What one connector has done in this process. Every mishap is counted, and one a second is logged. */
export class Tally {
  readonly counts: Counts = { sent: 0, setAside: 0, expired: 0, received: 0, discarded: 0 };
  private readonly warnings = new Map<Mishap, ReturnType<typeof warningEvery>>();

  constructor(private readonly log: Logger) {}

  note(mishap: Mishap, facts: object): void {
    const warn = this.warnings.get(mishap) ?? warningEvery(WARNING_GAP_MS, this.log);
    this.warnings.set(mishap, warn);
    warn({ ...facts, total: ++this.counts[mishap] }, WARNINGS[mishap]);
  }
}
