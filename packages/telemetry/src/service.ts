import type { Metric } from "./metric.ts";

/** What the command needs in order to run an edge or a matcher. */
export interface Service {
  /** Resolves the first time that the service can do its job. Never rejects. */
  readonly ready: Promise<void>;
  /** Rejects when trying again cannot help; with a StartupError if the operator can fix it. */
  readonly failed: Promise<never>;
  isReady(): boolean;
  /** Unset while it is not a member of the cluster. */
  memberId(): string | undefined;
  /** What it cannot do now, and why, for the probes. It may be ready in spite of these. */
  problems(): string[];
  /** How often it has found that NATS had lost stored data. */
  storeLosses(): number;
  metrics(): Metric[];
  /** Bounded in time, and may be called before the service is ready. */
  stop(): Promise<void>;
}
