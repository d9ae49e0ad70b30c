import type { NatsSource } from "../support/nats-source.ts";
import { natsUrl, startNats, type Nats, type NatsOptions } from "../support/nats.ts";
import { freePort, LOOPBACK } from "../support/ports.ts";
import { until } from "../support/until.ts";

const JOIN_MS_MAX = 5000;

/**
 * A JetStream cluster that counts all three as members. About one new cluster of 2.10.27 in forty
 * settles on two, and then never places three replicas. Such a one is replaced.
 */
export async function startNatsCluster(source: NatsSource, options: NatsOptions): Promise<Nats[]> {
  const ports = [await freePort(), await freePort(), await freePort()];
  const routes = JSON.stringify(ports.map((port) => natsUrl({ host: LOOPBACK, port })));
  const servers: Nats[] = [];
  const monitors: string[] = [];
  for (const port of ports) {
    monitors.push(`${LOOPBACK}:${await freePort()}`);
    const config = `
      server_name: s${port}
      http: "${monitors.at(-1)}"
      cluster { name: three, listen: "${LOOPBACK}:${port}", routes: ${routes} }
      ${options.config ?? ""}`;
    servers.push(await startNats(source, { ...options, config }));
  }
  // Only the leader's list counts. On 2.10 it is the only one, and on 2.15 each server has its own.
  const followersOf = async (monitor: string, at: number) => {
    const report = await (await fetch(`http://${monitor}/jsz`)).json();
    const meta = (report as { meta_cluster?: { leader?: string; replicas?: unknown[] } })
      .meta_cluster;
    return (meta?.leader === `s${ports[at]}` && meta.replicas) || [];
  };
  const followerCount = async () => (await Promise.all(monitors.map(followersOf))).flat().length;
  try {
    await until("a leader", async () => (await followerCount()) > 0);
    await until("three members", async () => (await followerCount()) === 2, JOIN_MS_MAX);
    return servers;
  } catch (error) {
    const hasLeftOneOut = (await followerCount().catch(() => 0)) > 0;
    await Promise.all(servers.map((nats) => nats.close()));
    if (!hasLeftOneOut) throw error;
    return startNatsCluster(source, options);
  }
}
