import type { Scope } from "@dunlin/runtime";
import type { Bucket, Storage } from "@dunlin/store";
import type { MemberId } from "@dunlin/wire";

/** Messages by subject, which may be lost but never arrive twice. */
export interface Transport {
  readonly isUp: boolean;
  readonly payloadBytesMax: number;
  /** Dropped while the transport is down. */
  publish(subject: string, bytes?: Uint8Array): void;
  subscribe(subject: string, onMessage: (bytes: Buffer) => void): void;
}

/** Leases have a connection of their own, so that no storm of messages can delay a renewal. */
export interface LeaseConnection {
  readonly transport: Transport;
  readonly members: Bucket;
  /** Requests wait while `hasLease` is false, so that a process taken for dead writes nothing. */
  connectData(
    id: MemberId,
    hasLease: () => boolean,
  ): Promise<{ transport: Transport; storage: Storage }>;
}

/** Connects for as long as the scope lasts. `isFirst` is set until the process has once succeeded. */
export type Connector = (name: string, scope: Scope, isFirst: boolean) => Promise<LeaseConnection>;
