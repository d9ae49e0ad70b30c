import { runMember } from "@dunlin/cluster";
import type { Metric, Service } from "@dunlin/telemetry";
import type { Operations } from "./admin/operations.ts";
import type { ListenerPorts } from "./listener-names.ts";
import { Listeners } from "./listeners/listeners.ts";
import type { EdgeOptions } from "./options.ts";
import { wireEdge, type WiredEdge } from "./wiring.ts";

export interface Edge extends Service, Readonly<ListenerPorts> {
  /** Unset while the edge is not a member of the cluster. */
  operations(): Operations | undefined;
}

/** Binds the ports, then joins the cluster. Until it has, clients wait. */
export async function startEdge(options: EdgeOptions): Promise<Edge> {
  /** Unset while the edge is not a member of the cluster. */
  let wired: WiredEdge | undefined;
  const listeners = new Listeners(options, () => wired);
  const close = (): void => {
    listeners.close();
    options.access.close();
  };

  try {
    const ports = await listeners.open();
    const member = runMember("edge", options, (joined) => {
      joined.scope.onEnd(() => (wired = undefined));
      const edge = (wired = wireEdge(joined, options));
      listeners.onJoined(joined.transport, joined.scope);
      return edge;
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
    return { ...member, ...ports, operations: () => wired?.operations, metrics, stop };
  } catch (error) {
    close();
    throw error;
  }
}
