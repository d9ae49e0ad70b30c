// P9 and P10.
import { at, lived } from "./evidence.ts";
import type { Facts, Violations } from "./facts.ts";
import { FAREWELL_MS } from "./owners.ts";

/** Reasons that say only that nobody was there. */
const ABSENCES = ["disconnected", "group_has_no_members", "clean_start"];

export function* checkDrops(facts: Facts): Violations {
  const { drops, slowClients } = facts.history;
  for (const { loser, reason, count } of drops) {
    const evidence = [`an edge dropped ${count} messages for ${loser}, because of ${reason}`];
    if (loser === undefined || reason === undefined) {
      yield { promise: "P9", rule: "unexplained drop", evidence };
    } else if (!ABSENCES.includes(reason) && !slowClients.includes(loser)) {
      yield { promise: "P9", rule: "healthy client hurt", evidence };
    }
  }

  // What a clean session leaves unacknowledged is dropped, and an edge that lives on must say so.
  for (const client of slowClients) {
    const ended = (facts.connectionsOf.get(client) ?? []).filter((each) => {
      const { isPersistent, endedAtMs } = each;
      return !isPersistent && endedAtMs && !facts.lostEdge(each, endedAtMs + FAREWELL_MS);
    });
    const leftCount = sum(ended.map((each) => each.unacknowledgedCount ?? 0));
    const toldCount = sum(drops.filter(({ loser }) => loser === client).map(({ count }) => count));
    if (toldCount >= leftCount) continue;
    const evidence = [`${client} left ${leftCount} messages, and the logs report ${toldCount}`];
    yield { promise: "P9", rule: "silent drop", evidence, isOwed: true };
  }
}

/** The cluster heals, and a fault costs no process and no connection but those it was aimed at. */
export function* checkHealing(facts: Facts): Violations {
  const { faults, errors, deaths, connections } = facts.history;
  for (const { kind, struckAtMs, stuck } of faults) {
    if (stuck === undefined) continue;
    const evidence = [`after ${kind} ${at(struckAtMs)}, ${stuck}`];
    yield { promise: "P10", rule: "stuck", evidence };
  }
  for (const error of errors) yield { promise: "P10", rule: "error", evidence: [error] };
  for (const each of facts.history.leftovers)
    yield { promise: "P11", rule: "left behind", evidence: [each] };
  for (const death of deaths.filter((each) => facts.causeOf(each) === undefined)) {
    const evidence = [`${death.process} was ${death.cause} ${at(death.atMs)}, with no fault on it`];
    yield { promise: "P10", rule: "needless death", evidence };
  }
  for (const connection of connections) {
    const { acceptedAtMs, endedBy, endedAtMs = Infinity, reasonCode = 0x8e } = connection;
    if (acceptedAtMs === undefined || endedBy !== "server" || connection.wasRefused) continue;
    const wasTakenOver = reasonCode === 0x8e && facts.hadRival(connection, endedAtMs);
    if (wasTakenOver || facts.lostEdge(connection, endedAtMs)) continue;
    yield { promise: "P10", rule: "needless disconnection", evidence: [lived(connection)] };
  }
}

function sum(numbers: number[]): number {
  return numbers.reduce((total, each) => total + each, 0);
}
