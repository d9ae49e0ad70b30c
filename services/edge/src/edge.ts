import { runMember, type Member } from "@dunlin/cluster";
import type { AuditStore } from "@dunlin/store";
import type { Metric, Service } from "@dunlin/telemetry";
import type { Operations } from "./admin/operations.ts";
import type { ListenerPorts } from "./listener-names.ts";
import { Listeners } from "./listeners/listeners.ts";
import type { EdgeOptions } from "./options.ts";
import { wireEdge, type WiredEdge } from "./wiring.ts";

export interface Edge extends Service {
  readonly ports: Readonly<ListenerPorts>;
  /** Unset while the edge is not a member of the cluster. */
  operations(): Operations | undefined;
  /** So is this. */
  auditStore(): AuditStore | undefined;
}

/**
 * Binds the ports, then joins the cluster. Until it has, clients wait. At a stop, `beforeLeaving`
 * runs once the clients have gone, while the store can still be reached.
 */
export async function startEdge(
  options: EdgeOptions,
  beforeLeaving?: () => Promise<void>,
): Promise<Edge> {
  /** Unset while the edge is not a member of the cluster. */
  let wired: WiredEdge | undefined;
  let current: Member | undefined;
  const listeners = new Listeners(options, () => wired);
  const close = (): void => {
    listeners.close();
    options.access.close();
  };

  try {
    const ports = await listeners.open();
    const member = runMember("edge", options, (joined) => {
      joined.scope.onEnd(() => (wired = current = undefined));
      const edge = (wired = wireEdge(joined, options));
      current = joined;
      listeners.onJoined(joined.transport, joined.scope);
      return { ...edge, windDown: () => edge.windDown().then(beforeLeaving) };
    });
    const metrics = (): Metric[] => [...member.metrics(), ...listeners.metrics()];
    const stop = async (): Promise<void> => {
      // A load balancer goes on sending clients until it has seen readiness fail.
      const delay = options.clock.after(options.drain.delayMs, () => listeners.stopAccepting());
      await member.stop().finally(() => {
        delay.cancel();
        close();
      });
    };
    return {
      ...member,
      ports,
      operations: () => wired?.operations,
      auditStore: () => current?.audit,
      metrics,
      stop,
    };
  } catch (error) {
    close();
    throw error;
  }
}
