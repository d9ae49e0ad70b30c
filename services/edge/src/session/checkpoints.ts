import { coalesced } from "@dunlin/runtime";
import type { SessionState } from "@dunlin/store";
import { InboxFeed } from "../delivery/inbox-feed.ts";
import type { Broker } from "../wiring.ts";
import type { Claim } from "./claim.ts";
import type { Session } from "./session.ts";

/** After a crash, QoS 1 messages that were acknowledged within this time are sent again. */
const LAZY_SAVE_MS = 2000;

export interface SessionCheckpoint {
  readonly state: SessionState;
  onSaved(): void;
}

/** A connected persistent session's stored state: one record, written one write at a time. */
export class StoredSession {
  readonly feed: InboxFeed;
  private timer: NodeJS.Timeout | undefined;
  private isClosed = false;

  constructor(
    private readonly broker: Broker,
    private readonly client: Session,
    private readonly claim: Claim,
    state: SessionState,
  ) {
    this.feed = client.deliveries.addSource(new InboxFeed(broker, client, this, state.progress));
    broker.inboxes.readers.set(state.inbox, this.feed.reader);
  }

  /** Resolves when the state as it is now, or a later one, is on disk. */
  readonly save = coalesced(async (): Promise<void> => {
    if (this.isClosed) return;
    const checkpoint = this.checkpoint();
    await this.claim.write({ ...this.claim.record, state: checkpoint.state });
    checkpoint.onSaved();
  });

  saveSoon(): void {
    if (this.timer !== undefined || this.isClosed) return;
    this.timer = setTimeout(
      () => void this.client.after(this.save(), () => {}),
      LAZY_SAVE_MS,
    ).unref();
  }

  /** Call once a route to this edge is announced: a write begun before that will not tell us. */
  async catchUpWithWriters(): Promise<void> {
    await this.broker.inboxes.drainWriters(this.feed.reader.inbox);
    this.feed.reader.recheck();
  }

  /** The last checkpoint is the caller's to store, in the write that lets go of the session. */
  async close(): Promise<SessionCheckpoint> {
    this.isClosed = true;
    this.broker.inboxes.readers.delete(this.feed.reader.inbox);
    await this.save(); // which now only waits out a write in flight
    return this.checkpoint();
  }

  private checkpoint(): SessionCheckpoint {
    clearTimeout(this.timer);
    this.timer = undefined;
    const state = this.claim.record.state!;
    const inbox = this.feed.reader.checkpoint();
    const received = this.client.ingress.exactlyOnce!.checkpoint();
    const replay = this.client.replayCheckpoint();
    return {
      state: {
        ...state,
        progress: inbox.progress,
        received: received.state,
        replay: replay?.state ?? state.replay,
      },
      onSaved: () => {
        inbox.onSaved();
        this.feed.packetIds.onSaved(inbox.progress);
        received.onSaved();
        replay?.onSaved();
      },
    };
  }
}
