import type { Transport } from "@dunlin/cluster";
import type { Scope } from "@dunlin/runtime";
import { subjects } from "@dunlin/wire";
import type { TlsSessions } from "./tls-sessions.ts";

/** Notices are not resent, so this is how long edges can disagree after one is lost. */
const ANNOUNCE_MS = 30_000;

/** Carries the notices of `sessions` between edges, until this edge leaves the cluster. */
export function shareSessions(sessions: TlsSessions, transport: Transport, scope: Scope): void {
  transport.subscribe(subjects.tlsSessions, (sealed) => sessions.receive(sealed));
  sessions.broadcast = (sealed) => transport.publish(subjects.tlsSessions, sealed);
  scope.onEnd(() => (sessions.broadcast = undefined));
  scope.every(ANNOUNCE_MS, () => sessions.announce());
  sessions.announce();
}
