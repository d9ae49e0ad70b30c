// P5, P6 and P12.
import type { Connection, Delivery } from "../history.ts";
import { at, got, lived } from "./evidence.ts";
import { groupBy, matcherOf, type Facts, type Receipt, type Violations } from "./facts.ts";

/** An edge that dies this soon after a DISCONNECT may not have withdrawn the stored will. */
export const FAREWELL_MS = 3000;

export function* checkOwners(facts: Facts): Violations {
  for (const connections of facts.connectionsOf.values()) {
    const accepted = connections.filter(({ acceptedAtMs }) => acceptedAtMs !== undefined);
    for (const [index, old] of accepted.slice(0, -1).entries()) {
      const next = accepted[index + 1]!;
      const evidence = [lived(old), lived(next)];
      if ((old.workedAtMs ?? -1) > next.acceptedAtMs!) {
        evidence.push(`${old.id} did work that began ${at(old.workedAtMs!)}`);
        yield { promise: "P5", rule: "two owners", evidence };
      } else if (old.endedAtMs === undefined) {
        yield { promise: "P5", rule: "two owners", evidence, isOwed: true };
      }
    }
  }
  yield* checkLateWills(facts);
  for (const { client, edge, acceptedAtMs } of facts.history.intrusions) {
    if (acceptedAtMs === undefined) continue;
    const evidence = [`${edge} let another user have the session of ${client} ${at(acceptedAtMs)}`];
    yield { promise: "P12", rule: "stolen session", evidence };
  }
}

/** A will is routed before the next CONNACK, so it is ahead of all that the next connection sends. */
function* checkLateWills(facts: Facts): Violations {
  for (const deliveries of groupBy(facts.history.deliveries, (each) => each.connection).values()) {
    const latest = new Map<string, Receipt>();
    for (const delivery of deliveries.filter(({ isReplay }) => !isReplay)) {
      const message = facts.messages.get(delivery.payload);
      if (message) latest.set(message.publisher, { ...delivery, message });
      const old = facts.connections.get(delivery.payload);
      const ahead = old && latest.get(old.client);
      if (!ahead) continue;
      const next = facts.connections.get(ahead.message.sentOn[0]!)!;
      if (next.openedAtMs < (old.acceptedAtMs ?? Infinity)) continue;
      const evidence = [lived(old), lived(next), got(ahead), got(delivery)];
      yield { promise: "P5", rule: "late will", evidence };
    }
  }
}

export function* checkWills(facts: Facts): Violations {
  const { deliveries, connections } = facts.history;
  for (const delivery of deliveries) {
    const connection = facts.connections.get(delivery.payload);
    if (connection === undefined || mayFire(facts, connection, delivery)) continue;
    yield { promise: "P6", rule: "false will", evidence: [lived(connection), got(delivery)] };
  }

  for (const feed of facts.feeds.filter(({ lasts, group }) => lasts && group === undefined)) {
    const matches = matcherOf(feed.filter);
    const heard = new Set(feed.deliveries.map(({ payload }) => payload));
    for (const connection of connections) {
      const { id, client, acceptedAtMs = -1, endedBy } = connection;
      const isDue = acceptedAtMs > feed.grantedAtMs && (endedBy === "drop" || endedBy === "server");
      if (!isDue || heard.has(id) || !matches(`status/${client}`)) continue;
      if (connection.saidDisconnect) continue;
      const evidence = [lived(connection), `${feed.session} never got its will`];
      yield { promise: "P6", rule: "missing will", evidence, isOwed: true };
    }
  }
}

function mayFire(facts: Facts, connection: Connection, { atMs }: Delivery): boolean {
  const { endedBy, endedAtMs = Infinity, acceptedAtMs } = connection;
  if (connection.wasRefused) return true;
  if (endedBy === "disconnect") {
    // With a reason code, the edge had ended the connection before it read the DISCONNECT.
    if (connection.reasonCode !== undefined) return true;
    // Nor can an edge withdraw it while a fault keeps it from the store.
    const storedByMs = facts.calmAfter(endedAtMs) + FAREWELL_MS;
    return facts.lostEdge(connection, Math.min(atMs, storedByMs));
  }
  if (endedAtMs <= atMs && (endedBy === "drop" || acceptedAtMs === undefined)) return true;
  return (
    facts.lostEdge(connection, atMs) || (endedBy !== undefined && facts.hadRival(connection, atMs))
  );
}
