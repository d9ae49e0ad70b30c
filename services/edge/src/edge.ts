import { runMember } from "@dunlin/cluster";
import type { Metric, Service } from "@dunlin/telemetry";
import type { Operations } from "./admin/operations.ts";
import type { ListenerPorts } from "./listener-names.ts";
import { Listeners } from "./listeners/listeners.ts";
import type { EdgeOptions } from "./options.ts";
import { Broker } from "./wiring.ts";

export interface Edge extends Service, Readonly<ListenerPorts> {
  /** Unset while the edge is not a member of the cluster. */
  operations(): Operations | undefined;
}

/** Binds the ports, then joins the cluster. Until it has, clients wait. */
export async function startEdge(options: EdgeOptions): Promise<Edge> {
  let latest: Broker | undefined;
  const broker = (): Broker | undefined => (latest?.node.scope.isOver ? undefined : latest);
  const listeners = new Listeners(options, broker);
  const close = (): void => {
    listeners.close();
    options.access.close();
  };

  try {
    const ports = await listeners.open();
    const member = runMember("edge", options, (node) => {
      latest = new Broker(node, options);
      listeners.onJoined(node.transport, node.scope);
      return latest;
    });
    const metrics = (): Metric[] => [...member.metrics(), ...listeners.metrics()];
    const stop = async (): Promise<void> => {
      // A load balancer goes on sending clients until it has seen readiness fail.
      const delay = setTimeout(() => listeners.stopAccepting(), options.drain.delayMs);
      await member.stop().finally(() => {
        clearTimeout(delay);
        close();
      });
    };
    return { ...member, ...ports, operations: () => broker()?.operations, metrics, stop };
  } catch (error) {
    close();
    throw error;
  }
}
