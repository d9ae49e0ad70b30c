import type { Connector, LeaseConnection, Transport } from "@dunlin/cluster";
import type { Scope } from "@dunlin/runtime";
import type { Storage } from "@dunlin/store";
import { journalStream, LEASES, REGISTRY, streams, subjects } from "@dunlin/wire";
import { AuditStream } from "./audit-stream.ts";
import { allowanceOf, hasSpaceFor } from "./capacity.ts";
import { NatsCatalog } from "./catalog.ts";
import type { Dial } from "./client.ts";
import { connectToNats, type Nats } from "./connect.ts";
import { dialNats } from "./dial.ts";
import { JetStream } from "./jetstream.ts";
import { ensureLeases } from "./leases.ts";
import { seekQuorumOnFailure, stayInReach } from "./network-split.ts";
import { optionalLog } from "./optional-log.ts";
import type { NatsOptions } from "./options.ts";
import { findJetStream, provisionMembers, provisionStore, readStoreId } from "./provision.ts";
import { NatsStream } from "./stream.ts";

const REQUEST_TIMEOUT_MS = 3000;

/** The ports of `cluster` and `store`, on NATS. */
export function natsConnector(
  options: NatsOptions,
  leaseMs: number,
  dial: Dial = dialNats,
): Connector {
  return async (name, scope, isFirst) => {
    const timeoutMs = Math.max(leaseMs / 8, 500);
    const purpose = { name: `dunlin ${name} lease`, pingIntervalMs: timeoutMs, logsOutages: true };
    const ofLease = await connectToNats(dial, options, purpose, scope);
    const setUp = new JetStream(ofLease, scope, REQUEST_TIMEOUT_MS);
    const ofMembers = new JetStream(ofLease, scope, timeoutMs);
    setUp.onFailure = ofMembers.onFailure = seekQuorumOnFailure(
      ofLease,
      scope.clock,
      1.5 * timeoutMs,
    );
    if (isFirst) await findJetStream(setUp);
    const { num_replicas } = await provisionMembers(setUp, options.storeReplicas);
    const createLeases = (): Promise<void> => ensureLeases(setUp, num_replicas);
    await setUp.request(LEASES.name, createLeases);

    const connectData: LeaseConnection["connectData"] = async (id, hasLease) => {
      const partitionCount = await provisionStore(setUp, options);
      const purpose = { name: `dunlin ${name}`, pingIntervalMs: 2000, logsOutages: false };
      const nats = await connectToNats(dial, options, purpose, scope);
      stayInReach(nats, ofLease, subjects.echo(id), scope);
      // The journals must not queue behind retained values.
      const ofJournals = new JetStream(nats, scope, REQUEST_TIMEOUT_MS, hasLease);
      const ofBuckets = new JetStream(nats, scope, REQUEST_TIMEOUT_MS, hasLease);
      return {
        transport: transportOn(nats, scope),
        storage: storageOn(ofJournals, ofBuckets, partitionCount),
        catalog: new NatsCatalog(ofBuckets),
        audit: new AuditStream(ofBuckets),
        storeId: await readStoreId(setUp, partitionCount),
      };
    };
    return {
      transport: transportOn(ofLease, scope),
      members: new NatsStream(ofMembers, streams.members),
      leases: new NatsStream(ofMembers, LEASES, createLeases),
      catalog: new NatsCatalog(setUp),
      provision: async () => storageOn(setUp, setUp, await provisionStore(setUp, options)),
      connectData,
    };
  };
}

function storageOn(ofJournals: JetStream, bulk: JetStream, partitionCount: number): Storage {
  return {
    journals: Array.from(
      { length: partitionCount },
      (_, partition) => new NatsStream(ofJournals, journalStream(partition)),
    ),
    retained: new NatsStream(bulk, streams.retained),
    groups: new NatsStream(bulk, streams.groups),
    registry: optionalLog(bulk, REGISTRY),
    capacity: {
      ofAccount: (replicas) => allowanceOf(bulk, replicas),
      hasSpaceFor: (usedBytes, totalBytes) => hasSpaceFor(bulk, usedBytes, totalBytes),
    },
  };
}

function transportOn({ client, payloadBytesMax }: Nats, scope: Scope): Transport {
  return {
    get isUp() {
      return client.isUp;
    },
    payloadBytesMax,
    publish: (subject, bytes) => {
      if (client.isUp && !scope.isOver) client.publish(subject, bytes);
    },
    subscribe: (subject, onMessage) =>
      void client.subscribe(subject, ({ data }) => onMessage(data)),
  };
}
