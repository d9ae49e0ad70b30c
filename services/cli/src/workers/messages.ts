// What a parent and its workers say to each other, over Node's channel between them.
import type { Health, MetricFamily } from "@dunlin/telemetry";
import type { MemberId } from "@dunlin/wire";
import type { PortSetting } from "../settings/layout.ts";

/** Marks a process as a worker, and holds its `Heritage`. It is no setting, so it lacks their prefix. */
export const WORKER_VARIABLE = "WORKER_OF_DUNLIN";

/** A worker reports at least this often, so that silence means that it is stuck. */
export const HEARTBEAT_MS = 1000;

/** What a worker is given besides its settings. */
export interface Heritage {
  /** The admin token that the parent made, so that it is the same on every worker. */
  readonly ownToken: string | undefined;
}

export interface Report extends Health {
  readonly isStopping: boolean;
  /** The ports whose connections it takes. */
  readonly ports: readonly PortSetting[];
  /** Clients' open connections. */
  readonly socketCount: number;
  readonly memberId: MemberId | undefined;
}

/** What a worker asks of its parent, to answer for the whole on the admin port. */
export interface Answers {
  readonly health: Health;
  readonly metrics: MetricFamily[];
}

/** A connection is "lost" if it did not arrive, as when the worker has no file descriptor left. */
export type Outcome = "taken" | "declined" | "lost";

export type ToWorker =
  | { readonly kind: "connection"; readonly id: number; readonly port: PortSetting }
  | { readonly kind: "measure" }
  | { readonly kind: "answer"; readonly id: number; readonly answer: Answers[keyof Answers] };

export type ToParent =
  | { readonly kind: "report"; readonly report: Report }
  | {
      readonly kind: "receipt";
      readonly id: number;
      readonly outcome: Outcome;
      readonly socketCount: number;
    }
  | { readonly kind: "measured"; readonly metrics: MetricFamily[] }
  | { readonly kind: "question"; readonly id: number; readonly question: keyof Answers };
