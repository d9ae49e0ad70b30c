import type { Duplex } from "node:stream";
import { ProtocolError, ReasonCode } from "@dunlin/protocol";
import { coalesced, deferred, type Deferred } from "@dunlin/runtime";
import type { Peer } from "./admit.ts";
import { Connection, type ConnectionDeps, type ConnectionRegistry } from "./connection.ts";

const TICK_MS = 250;
/** A certificate also goes bad with no change to any file. */
const RECHECK_MS = 60_000;

/** Every connection of this edge, from its first byte until it has let go of its session. */
export class Connections implements ConnectionRegistry {
  private readonly all = new Set<Connection>();
  private readonly refused = new Set<Connection>();
  private admissions = 0;
  private emptied: Deferred<void> | undefined;

  constructor(
    private readonly deps: ConnectionDeps,
    private readonly disconnectsPerSecond: number,
  ) {
    const { scope } = deps;
    // Time is counted in ticks, so a stall of our own process is not taken for clients' silence.
    scope.every(TICK_MS, () => {
      const nowMs = scope.clock.nowMs();
      for (const connection of this.all) connection.onTick(TICK_MS, nowMs);
    });
    scope.every(RECHECK_MS, () => this.recheckCredentials());
    scope.onEnd(() => this.all.forEach((connection) => connection.abort()));
  }

  get count(): number {
    return this.all.size;
  }

  accept(socket: Duplex, peer: Peer): void {
    // Past the maximum, some sockets are still accepted, so that their clients can be told why.
    const { connectionsMax, pendingConnectsMax } = this.deps.limits;
    if (this.all.size >= connectionsMax + pendingConnectsMax) socket.destroy();
    else this.all.add(new Connection(this.deps, this, socket, peer));
  }

  delete(connection: Connection): void {
    this.all.delete(connection);
    if (this.all.size === 0) this.emptied?.resolve();
  }

  beginAdmission(): void {
    if (this.all.size > this.deps.limits.connectionsMax) throw busy("max-connections");
    if (this.admissions >= this.deps.limits.pendingConnectsMax) throw busy("max-pending-connects");
    this.admissions++;
  }

  endAdmission(): void {
    this.admissions--;
  }

  async closeAll(perSecond: number): Promise<void> {
    const error = new ProtocolError(ReasonCode.ServerShuttingDown, "this edge is stopping");
    await this.paced([...this.all], perSecond, (connection) => this.dismiss(connection, error));
    if (this.all.size > 0) await (this.emptied = deferred()).promise;
  }

  /** Sends some clients away to find another edge. Resolves with how many. */
  async redirect(count: number, perSecond: number): Promise<number> {
    const chosen = [...this.all].filter(({ isOpen }) => isOpen).slice(0, count);
    const error = new ProtocolError(ReasonCode.UseAnotherServer, "clients are being rebalanced");
    await this.paced(chosen, perSecond, (connection) => this.dismiss(connection, error));
    return chosen.length;
  }

  /** Stops serving the clients that could no longer connect as they did, and ends their connections. */
  recheckCredentials(): void {
    for (const each of this.all) if (each.recheckAccess() !== undefined) this.refused.add(each);
    this.deps.scope.spawn(this.endRefused());
  }

  private readonly endRefused = coalesced(() =>
    this.paced(this.refused, this.disconnectsPerSecond, (connection) => {
      this.refused.delete(connection);
      // Asked again: by now the edit may have been undone.
      const problem = connection.recheckAccess();
      if (problem === undefined) return undefined;
      return Promise.resolve(connection.fail(new ProtocolError(ReasonCode.NotAuthorized, problem)));
    }),
  );

  private dismiss(connection: Connection, error: ProtocolError): Promise<void> | undefined {
    return this.all.has(connection) ? connection.dismiss(error) : undefined;
  }

  /** Rate-limited, so that the clients do not all reconnect at once. */
  private async paced(
    connections: Iterable<Connection>,
    perSecond: number,
    end: (connection: Connection) => Promise<void> | undefined,
  ): Promise<void> {
    const startedAtMs = this.deps.scope.clock.monotonicMs();
    const dismissals: Promise<void>[] = [];
    for (const connection of connections) {
      const earlyMs =
        startedAtMs + (dismissals.length * 1000) / perSecond - this.deps.scope.clock.monotonicMs();
      if (earlyMs >= 1) await this.deps.scope.sleep(earlyMs);
      const ended = end(connection);
      if (ended) dismissals.push(ended.catch((cause: unknown) => this.deps.scope.report(cause)));
    }
    await Promise.all(dismissals);
  }
}

function busy(limit: string): ProtocolError {
  return new ProtocolError(ReasonCode.ServerBusy, `this edge is at its ${limit}`);
}
