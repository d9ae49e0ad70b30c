// A NATS server that is cut off from its peers still answers pings, so its clients would stay with
// it. These two rules take both of a process's connections to the side that has a quorum.
import type { Clock, Scope } from "@dunlin/runtime";
import type { Nats } from "./connect.ts";

const ECHO_INTERVAL_MS = 500;
/** No less than the wait for a ping's answer, so that a busy connection is not taken for lost. */
const ECHOES_MISSED_MAX = 8;

/**
 * For the lease's connection, whose renewals need a quorum. Returns what to call when a request
 * fails: it tries the next server once that request has been failing on this one for `failingMsMax`.
 */
export function seekQuorumOnFailure(
  nats: Nats,
  clock: Clock,
  failingMsMax: number,
): (triedSinceMs: number) => void {
  return (triedSinceMs) => {
    const failingMs = clock.monotonicMs() - Math.max(triedSinceMs, nats.upSinceMs());
    if (failingMs > failingMsMax) tryNextServer(nats);
  };
}

/** For the other connection, which moves on when it cannot hear the lease's. */
export function stayInReach(nats: Nats, ofLease: Nats, subject: string, scope: Scope): void {
  if (!nats.hasOtherServers) return;
  let missedCount = 0;
  nats.client.subscribe(subject, () => (missedCount = 0));
  scope.every(ECHO_INTERVAL_MS, () => {
    if (!nats.client.isUp || !ofLease.client.isUp) return;
    ofLease.client.publish(subject);
    if (++missedCount <= ECHOES_MISSED_MAX) return;
    missedCount = 0;
    tryNextServer(nats);
  });
}

function tryNextServer(nats: Nats): void {
  if (nats.client.isUp && nats.hasOtherServers) nats.client.reconnect();
}
