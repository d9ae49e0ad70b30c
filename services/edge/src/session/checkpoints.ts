import { coalesced, type Scope, type Timer } from "@dunlin/runtime";
import type { SessionState } from "@dunlin/wire";
import type { Checkpointer } from "../delivery/source.ts";
import type { Claim } from "./claim.ts";

/** After a crash, retained messages that were acknowledged within this time are sent again. */
const LAZY_SAVE_MS = 2000;

export interface SessionCheckpoint {
  readonly state: SessionState;
  onSaved(): void;
}

interface Checkpointed {
  checkpoint(): SessionCheckpoint;
  fail(cause: unknown): void;
}

/** Writes a connected persistent session's state to its record, one write at a time. */
export class Checkpoints implements Checkpointer {
  private timer: Timer | undefined;
  private isClosed = false;

  constructor(
    private readonly scope: Scope,
    private readonly claim: Claim,
    private readonly session: Checkpointed,
  ) {}

  readonly save = coalesced(async (): Promise<void> => {
    if (this.isClosed) return;
    const checkpoint = this.take();
    await this.claim.write({ ...this.claim.record, state: checkpoint.state });
    checkpoint.onSaved();
  });

  saveSoon(): void {
    if (this.timer !== undefined || this.isClosed) return;
    this.timer = this.scope.after(LAZY_SAVE_MS, () => {
      this.save().catch((error: unknown) => this.session.fail(error));
    });
  }

  /** The last checkpoint is the caller's to store, in the write that lets go of the session. */
  async close(): Promise<SessionCheckpoint> {
    this.isClosed = true;
    await this.save(); // which now only waits out a write in flight
    return this.take();
  }

  private take(): SessionCheckpoint {
    this.timer?.cancel();
    this.timer = undefined;
    return this.session.checkpoint();
  }
}
