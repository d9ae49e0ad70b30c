import { type ClusterNode, subjects } from "@dunlin/cluster";
import type { TlsSessions } from "./tls-sessions.ts";

/** Notices are not resent, so this is how long edges can disagree after one is lost. */
const ANNOUNCE_MS = 30_000;

/** Carries the notices of `sessions` between edges, for one stay in the cluster. */
export function shareSessions(sessions: TlsSessions, { control, life }: ClusterNode): void {
  const { nats } = control;
  nats.connection.subscribe(subjects.tlsSessions, {
    callback: (error, message) => void (error === null && sessions.receive(message.data)),
  });
  sessions.broadcast = (sealed) => {
    if (nats.isUp && !nats.connection.isClosed())
      nats.connection.publish(subjects.tlsSessions, sealed);
  };
  life.onEnd(() => (sessions.broadcast = undefined));
  life.every(ANNOUNCE_MS, () => sessions.announce());
  sessions.announce();
}
