import { runMember } from "@dunlin/cluster";
import type { Metric, Service } from "@dunlin/telemetry";
import { Broker } from "./broker.ts";
import { Listeners } from "./listeners/listeners.ts";
import type { ListenerPorts } from "./listeners/names.ts";
import type { EdgeOptions } from "./options.ts";

export interface Edge extends Service, Readonly<ListenerPorts> {
  /** Unset while the edge is not a member of the cluster. */
  broker(): Broker | undefined;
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
      listeners.onJoined(latest);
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
    return { ...member, ...ports, broker, metrics, stop };
  } catch (error) {
    close();
    throw error;
  }
}
