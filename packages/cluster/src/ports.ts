import { StartupError, type Scope } from "@dunlin/runtime";
import type { AuditStore, Bucket, Entry, Storage, Stream } from "@dunlin/store";
import type { MemberId, StreamName } from "@dunlin/wire";

/** Fails a scope that has found one of our streams gone. A member goes on without what it held. */
export class StoreLoss extends StartupError {
  constructor(readonly stream: string) {
    super(`NATS no longer has ${stream}.`);
  }
}

/** Messages by subject, which may be lost but never arrive twice. */
export interface Transport {
  readonly isUp: boolean;
  readonly payloadBytesMax: number;
  /** Dropped while the transport is down. */
  publish(subject: string, bytes?: Uint8Array): void;
  subscribe(subject: string, onMessage: (bytes: Buffer) => void): void;
}

/** A stream, and its size when it was found. */
export interface FoundStream extends Pick<Stream, "name" | "get"> {
  readonly bytes: number;
  /** Markers included. */
  readonly count: number;
  readonly lastRevision: number;
  /** Reads it all in order, a few megabytes at a time, at the caller's pace. A marker has no value. */
  pages(): AsyncIterable<Entry<Buffer | undefined>[]>;
}

/** Streams by name, whichever release made them. */
export interface Catalog {
  find(stream: StreamName): Promise<FoundStream | undefined>;
  remove(stream: StreamName): Promise<void>;
  /** Gives a bucket as much history as a new one has, unless it has more. */
  raiseHistory(bucket: StreamName): Promise<void>;
  /** How much more our account may store in streams with so many replicas, ours having `ourBytes`. */
  accountFreeBytes(replicas: number, ourBytes: number): Promise<number>;
}

/** Leases have a connection of their own, so that no storm of messages can delay a renewal. */
export interface LeaseConnection {
  readonly transport: Transport;
  readonly members: Bucket;
  /** It may lose all that it holds at any time, and then use its revisions again. */
  readonly leases: Bucket;
  readonly catalog: Catalog;
  /** Creates the store's streams, and allows a few small requests to them with no lease. */
  provision(): Promise<Storage>;
  /** Requests wait while `hasLease` is false, so that a process taken for dead writes nothing. */
  connectData(id: MemberId, hasLease: () => boolean): Promise<DataConnection>;
}

export interface DataConnection {
  readonly transport: Transport;
  readonly storage: Storage;
  readonly catalog: Catalog;
  readonly audit: AuditStore;
  /** Changes when any journal has been deleted and made anew. */
  readonly storeId: string;
}

/** Connects for as long as the scope lasts. `isFirst` is set until the process has once succeeded. */
export type Connector = (name: string, scope: Scope, isFirst: boolean) => Promise<LeaseConnection>;
