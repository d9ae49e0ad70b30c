import QuickLRU from "quick-lru";
import type { ClientName, Departure } from "@dunlin/wire";
import { clip } from "./clip.ts";
import { moveTraffic, ClientStats, type Traffic } from "./stats.ts";

/** QuickLRU holds up to twice this many, and forgets the least recently used first. */
const CLIENTS_KEPT = 20_000;

export interface RememberedClient extends ClientName {
  /** Of the connections that have ended here, and of all drops that were counted here. */
  readonly stats: ClientStats;
  departure: Departure | undefined;
}

/** What each client has done on this edge, kept after it has left. */
export class History {
  readonly disconnectsByReason = new Map<string, number>();
  /** By session key. */
  readonly clients = new QuickLRU<string, RememberedClient>({ maxSize: CLIENTS_KEPT });

  countDisconnect(reason: string): void {
    this.disconnectsByReason.set(reason, (this.disconnectsByReason.get(reason) ?? 0) + 1);
  }

  countDrops(sessionKey: string, name: ClientName, count: number): void {
    this.touch(sessionKey, name).stats.drops += count;
  }

  countConnection(sessionKey: string, name: ClientName): void {
    this.touch(sessionKey, name).stats.connects++;
  }

  /** Leaves `traffic` at zero, so that what follows can be taken too. */
  takeTraffic(sessionKey: string, name: ClientName, traffic: Traffic): void {
    moveTraffic(traffic, this.touch(sessionKey, name).stats);
  }

  addDeparture(sessionKey: string, name: ClientName, departure: Departure): void {
    this.touch(sessionKey, name).departure = departure;
  }

  private touch(sessionKey: string, { tenant, clientId }: ClientName): RememberedClient {
    let client = this.clients.get(sessionKey);
    if (client !== undefined) return client;
    client = { tenant, clientId: clip(clientId), stats: new ClientStats(), departure: undefined };
    this.clients.set(sessionKey, client);
    return client;
  }
}
