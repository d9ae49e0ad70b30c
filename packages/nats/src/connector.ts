import type { Connector, LeaseConnection, Transport } from "@dunlin/cluster";
import type { Scope } from "@dunlin/runtime";
import type { Storage } from "@dunlin/store";
import { streams, subjects } from "@dunlin/wire";
import { accountFullness, hasSpaceFor } from "./capacity.ts";
import { connectToNats, type Nats } from "./connect.ts";
import { JetStream } from "./jetstream.ts";
import type { NatsOptions } from "./options.ts";
import { seekingQuorum, stayInReach } from "./partition.ts";
import { findJetStream, provision } from "./provision.ts";
import { NatsStream } from "./stream.ts";

const REQUEST_TIMEOUT_MS = 3000;

/** The ports of `cluster` and `store`, on NATS. */
export function natsConnector(options: NatsOptions, leaseMs: number): Connector {
  return async (name, scope, isFirst) => {
    const patienceMs = Math.max(leaseMs / 8, 500);
    const purpose = { name: `dunlin ${name} lease`, pingIntervalMs: patienceMs, logsOutages: true };
    const ofLease = await connectToNats(options, purpose, scope);
    const setUp = await JetStream.open(ofLease, scope, REQUEST_TIMEOUT_MS);
    const lane = await JetStream.open(ofLease, scope, patienceMs);
    setUp.onFailure = lane.onFailure = seekingQuorum(ofLease, 1.5 * patienceMs);
    if (isFirst) await findJetStream(setUp);
    await provision(setUp, options.storeReplicas);

    const connectData: LeaseConnection["connectData"] = async (id, hasLease) => {
      const purpose = { name: `dunlin ${name}`, pingIntervalMs: 2000, logsOutages: false };
      const nats = await connectToNats(options, purpose, scope);
      stayInReach(nats, ofLease, subjects.echo(id), scope);
      // Sessions, subscriptions and groups must not queue behind messages.
      const control = await JetStream.open(nats, scope, REQUEST_TIMEOUT_MS, hasLease);
      const bulk = await JetStream.open(nats, scope, REQUEST_TIMEOUT_MS, hasLease);
      return { transport: transportOn(nats, scope), storage: storageOn(control, bulk) };
    };
    return {
      transport: transportOn(ofLease, scope),
      members: new NatsStream(lane, streams.members),
      connectData,
    };
  };
}

function storageOn(control: JetStream, bulk: JetStream): Storage {
  const inboxes = new NatsStream(bulk, streams.inboxes);
  return {
    inboxes,
    retained: new NatsStream(bulk, streams.retained),
    sessions: new NatsStream(control, streams.sessions),
    subscriptions: new NatsStream(control, streams.subscriptions),
    groups: new NatsStream(control, streams.groups),
    capacity: {
      accountFullness: (replicas, ourBytes) => accountFullness(inboxes, replicas, ourBytes),
      hasSpaceFor: (usedBytes, totalBytes) => hasSpaceFor(inboxes, usedBytes, totalBytes),
    },
  };
}

function transportOn(nats: Nats, scope: Scope): Transport {
  return {
    get isUp() {
      return nats.isUp;
    },
    payloadBytesMax: nats.payloadBytesMax,
    publish: (subject, bytes) => {
      if (nats.isUp && !scope.isOver) nats.connection.publish(subject, bytes);
    },
    subscribe: (subject, onMessage) =>
      void nats.connection.subscribe(subject, {
        callback: (error, message) => {
          if (error !== null) return scope.report(error);
          const { buffer, byteOffset, length } = message.data;
          onMessage(Buffer.from(buffer, byteOffset, length));
        },
      }),
  };
}
