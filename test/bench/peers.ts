import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { writeFile } from "node:fs/promises";
import { join } from "node:path";

import { Child } from "../support/child.ts";
import { Cluster, type ClusterOptions } from "../support/cluster.ts";
import { startMosquitto } from "../support/mosquitto.ts";
import { natsBinary } from "../support/nats-source.ts";
import { natsUrl, startNats } from "../support/nats.ts";
import { LOOPBACK, freePort } from "../support/ports.ts";
import { openTransport } from "../support/transport.ts";
import { runProgram } from "./program.ts";
import type { Broker, Setup } from "./scenario.ts";

/** Paths of PEM files. */
interface Certificate {
  readonly cert: string;
  readonly key: string;
}

/** How a broker is set up. Only Dunlin heeds any but `isTls`, and Aedes and NATS not even that. */
export interface Wishes {
  readonly isTls?: boolean;
  readonly edges?: number;
  /** An ACL file with this many rules that do not match, before the one that does. */
  readonly aclRules?: number;
  /** Exports traces, at the default 1 in 1,000, to a collector whose own time is not counted. */
  readonly isTraced?: boolean;
  readonly countsOnlyEdges?: boolean;
}

interface Wanted extends Setup, Wishes {
  readonly tls: Certificate | undefined;
  /** Of Dunlin, if it is not this build. */
  readonly bundle: string | undefined;
}

interface Peer {
  canRun(setup: Setup): boolean;
  start(wanted: Wanted): Promise<Broker>;
}

const always = () => true;
const beforeMqtt5 = ({ version }: Setup) => version < 5;

const BROKERS: Record<string, Peer> = {
  dunlin: { canRun: always, start: dunlin },
  mosquitto: { canRun: always, start: mosquitto },
  flashmq: { canRun: ({ flashmq }) => flashmq !== undefined, start: flashmq },
  aedes: { canRun: beforeMqtt5, start: aedes },
  nats: { canRun: beforeMqtt5, start: natsListener },
  "bare-node": { canRun: always, start: bareNode },
};

/** Those that are whole brokers. */
export const ALL_BROKERS = ["dunlin", "mosquitto", "flashmq", "aedes", "nats"];

export function canRun(peer: string, setup: Setup): boolean {
  return BROKERS[peer]?.canRun(setup) ?? true;
}

export function startBroker(peer: string, wishes: Wishes, setup: Setup): Promise<Broker> {
  const tls = wishes.isTls ? makeCertificate(setup.folder) : undefined;
  const bundle = setup.bundles.get(peer);
  return BROKERS[bundle ? "dunlin" : peer]!.start({ ...wishes, ...setup, tls, bundle });
}

function makeCertificate(folder: string): Certificate {
  const [cert, key] = [join(folder, "cert.pem"), join(folder, "key.pem")];
  const request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1".split(" ");
  const args = [...request, "-subj", "/CN=localhost", "-out", cert, "-keyout", key];
  execFileSync("openssl", args, { stdio: "pipe" });
  return { cert, key };
}

/** With default settings, on a NATS that syncs every write. */
export async function startDunlin(options: ClusterOptions): Promise<Cluster> {
  return Cluster.start(
    { binary: await natsBinary() },
    { ...options, nats: { syncAlways: true, ...options.nats } },
  );
}

/** Throws if a process has logged an error or died. */
export async function closeDunlin(cluster: Cluster): Promise<void> {
  const faults = cluster.faults();
  await cluster.close();
  if (faults.length > 0) throw new Error(faults.join("\n"));
}

async function dunlin(wanted: Wanted): Promise<Broker> {
  const { edges = 1, tls, aclRules, folder } = wanted;
  const monitor = `${LOOPBACK}:${await freePort()}`;
  const collector = wanted.isTraced ? await startSink() : undefined;
  const cluster = await startDunlin({
    edges,
    flags: {
      ...(tls && { "tls-cert": tls.cert, "tls-key": tls.key, "tls-port": 0, "https-port": 0 }),
      ...(aclRules && { "acl-file": await writeAcl(folder, aclRules) }),
    },
    env: {
      TEST_DUNLIN_BUNDLE: wanted.bundle,
      ...(collector && {
        OTEL_EXPORTER_OTLP_ENDPOINT: collector.url,
        OTEL_BSP_SCHEDULE_DELAY: "500",
      }),
    },
    nats: { config: `http: "${monitor}"` },
  });
  const counted = wanted.countsOnlyEdges
    ? cluster.edges
    : [cluster.nats.process!, ...cluster.processes];
  return {
    ports: cluster.edges.map((edge) =>
      tls ? Number(edge.linesLike({ msg: "listening" })[0]!.fields.tlsPort) : edge.port,
    ),
    pids: counted.map(({ pid }) => pid),
    natsBytes: async () => (await (await fetch(`http://${monitor}/varz`)).json()).in_bytes,
    async close() {
      await closeDunlin(cluster).finally(() => collector?.close());
      if (collector?.bytes === 0) throw new Error("No span reached the collector");
    },
  };
}

/** Takes OTLP and does not decode it, which would use a core that the broker or the load needs. */
async function startSink() {
  const server = createServer((request, response) => {
    request.on("data", (chunk) => (sink.bytes += chunk.length)).on("end", () => response.end());
  });
  await once(server.listen(0, LOOPBACK), "listening");
  const url = `http://${LOOPBACK}:${(server.address() as AddressInfo).port}`;
  const sink = { url, bytes: 0, close: () => server.close().closeAllConnections() };
  return sink;
}

async function writeAcl(folder: string, count: number): Promise<string> {
  const path = join(folder, "acl");
  const rules = Array.from({ length: count }, (_, at) => `topic +/other${at}/#`);
  await writeFile(path, [...rules, "topic +/+/telemetry\n"].join("\n"));
  return path;
}

async function mosquitto({ tls }: Wanted): Promise<Broker> {
  // At its best: no Nagle delay, no dropping at its default queue of 1,000, no line for each client.
  const config = "set_tcp_nodelay true\nmax_queued_messages 100000\nconnection_messages false";
  const { port, process, close } = await startMosquitto(
    tls ? `certfile ${tls.cert}\nkeyfile ${tls.key}\n${config}` : config,
  );
  return { ports: [port], pids: [process.pid], close };
}

async function flashmq({ tls, ...setup }: Wanted): Promise<Broker> {
  const [path, port] = [join(setup.folder, "flashmq.conf"), await freePort()];
  // One thread, to compare core for core; and limits raised, so that it drops nothing.
  const config = `
    thread_count 1
    allow_anonymous true
    log_level warning
    max_qos_msg_pending_per_client 65535
    max_qos_bytes_pending_per_client 268435456
    client_max_write_buffer_size 268435456
    listen {
      protocol mqtt
      inet_protocol ip4
      inet4_bind_address ${LOOPBACK}
      port ${port}
      tcp_nodelay true
      ${tls ? `fullchain ${tls.cert}\nprivkey ${tls.key}` : ""}
    }
  `;
  await writeFile(path, config);
  const child = new Child("flashmq", setup.flashmq!, ["--config-file", path]);
  return whenListening(child, port);
}

async function aedes(): Promise<Broker> {
  const port = await freePort();
  return whenListening(runProgram("aedes", [port]), port);
}

async function bareNode(): Promise<Broker> {
  const port = await freePort();
  const nats = await startNats({ binary: await natsBinary() }, { syncAlways: true });
  try {
    const relay = await whenListening(runProgram("relay", [port, natsUrl(nats)]), port);
    const close = () => relay.close().finally(nats.close);
    return { ports: [port], pids: [...relay.pids, nats.process!.pid], close };
  } catch (error) {
    await nats.close();
    throw error;
  }
}

async function natsListener(): Promise<Broker> {
  const port = await freePort();
  const config = `server_name: bench\nmqtt { listen: "${LOOPBACK}:${port}" }`;
  const nats = await startNats({ binary: await natsBinary() }, { syncAlways: true, config });
  return { ports: [port], pids: [nats.process!.pid], close: nats.close };
}

async function whenListening(child: Child, port: number): Promise<Broker> {
  const knock = () =>
    openTransport({ port }, {}).then(
      (socket) => socket.destroy(),
      () => undefined,
    );
  await child.until("an open port", knock).catch(async (error) => {
    await child.kill();
    throw error;
  });
  return { ports: [port], pids: [child.pid], close: () => child.kill() };
}
