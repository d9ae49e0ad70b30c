import { LISTENERS, type ListenerName } from "@dunlin/edge";
import * as kinds from "./kinds.ts";
import { identity, natsCredentials, rules, tls } from "./security-schema.ts";
import { optional, secretFile, type Setting } from "./setting.ts";

export type Role = "edge" | "matcher" | "connector";
export type CommandName = "start" | Role;

const listenerNames = kinds.choices(...(Object.keys(LISTENERS) as ListenerName[]));

const listeners = {
  host: {
    kind: kinds.address,
    default: "127.0.0.1",
    description:
      "Address for every port. Beyond loopback, an edge needs authentication or allow-anonymous.",
  },
  "admin-port": {
    kind: kinds.port,
    default: "9080",
    description:
      "Port for the probes, /metrics, the admin API and the console; 0 takes any free port.",
  },
  "admin-token": {
    kind: kinds.bearerToken,
    unset: "with authentication or rules, each edge makes one",
    description: "Bearer token for the admin API and the console. It has the role admin.",
  },
  "admin-token-file": secretFile("admin-token"),
  "operators-file": optional(kinds.path, "YAML file of operators, with their tokens and roles."),
  "admin-tls-cert": optional(
    kinds.path,
    "PEM or DER certificate of admin-port, then those that signed it. The port then speaks only TLS.",
  ),
  "admin-tls-key": optional(kinds.path, "PEM or DER private key of admin-tls-cert."),
  "admin-tls-ca": {
    kind: kinds.path,
    unset: "those that Node trusts",
    description: "For commands: PEM or DER authorities that sign the admin port's certificate.",
  },
} satisfies Record<string, Setting>;

const clients = {
  port: {
    kind: kinds.port,
    default: "1883",
    description: "Port for MQTT over TCP; 0 takes any free port.",
  },
  "http-port": {
    kind: kinds.port,
    default: "8080",
    description: "Port for MQTT over WebSocket and HTTP publish; 0 takes any free port.",
  },
  listeners: {
    kind: listenerNames,
    unset: "mqtt and http, unless tls-require-client-cert is on; mqtts and https with tls-cert",
    description: "Which listeners to open.",
  },
  "proxy-protocol": optional(
    listenerNames,
    "Listeners whose connections must start with a PROXY header, version 1 or 2.",
  ),
  "allowed-origins": optional(
    kinds.origins,
    "Origins of web pages, besides loopback ones, that may connect anonymously or with a client certificate; * is any.",
  ),
  "session-owner": {
    kind: kinds.choice("user", "client-id"),
    default: "user",
    description: "Whose a session is. With client-id, any user of its tenant may take it over.",
  },
  "share-strategy": {
    kind: kinds.choice("round-robin", "sticky"),
    default: "round-robin",
    description: "How a share group picks the member for a message.",
  },
} satisfies Record<string, Setting>;

const cluster = {
  "nats-url": {
    kind: kinds.natsUrls,
    unset: "none; start embeds a server",
    description: "NATS servers with JetStream, comma-separated. May hold user:password@ or token@.",
  },
  ...natsCredentials,
  "nats-domain": {
    // It becomes one token of a NATS subject.
    kind: {
      placeholder: "name",
      expected: "a name without spaces, dots, * or >",
      type: kinds.text.type.refine((name) => /^[^\s.*>]{1,255}$/.test(name)),
    },
    unset: "none",
    description: "JetStream domain of the store, as when nats-url names a leaf node.",
  },
  lease: {
    kind: kinds.seconds(1, 3600),
    default: "10",
    description: "How long a process may be silent before its peers mark it dead.",
  },
  "store-replicas": {
    kind: kinds.count(1, 5),
    unset: "3 on a NATS cluster, else 1",
    description: "Copies that JetStream keeps of everything stored.",
  },
  "store-partitions": {
    kind: kinds.count(1, 64),
    unset: "12 with replicas, else 1",
    description:
      "Partitions of a new store's journal, and so the most matchers that can share its work.",
  },
} satisfies Record<string, Setting>;

const matcher = {
  "max-matcher-memory": {
    kind: kinds.size("64KiB", "256TiB"),
    unset: "half of Node's heap limit",
    description:
      "Memory for one matcher's sessions, subscriptions, retained topics and waiting messages; past it, new ones are refused.",
  },
} satisfies Record<string, Setting>;

const connectors = {
  "connectors-file": optional(
    kinds.path,
    "YAML file of connectors to NATS, webhooks and other brokers. Edges read only its filters.",
  ),
} satisfies Record<string, Setting>;

const cores = {
  workers: {
    kind: kinds.count(1, 64),
    default: "1",
    description:
      "Edge processes behind the same ports, to use that many cores. Each has an edge's limits to itself.",
  },
} satisfies Record<string, Setting>;

const local = {
  edges: {
    kind: kinds.count(1, 64),
    default: "1",
    description: "Edges to run. Each further edge adds one to each port that is not 0.",
  },
  matchers: {
    kind: kinds.count(1, 64),
    default: "1",
    description:
      "Matchers to run. Their admin ports follow the edges', and a connector process's follows theirs.",
  },
  "data-dir": {
    kind: kinds.path,
    unset: "the user's data folder",
    description:
      "Folder for the embedded server's store, and for the admin tokens that edges make.",
  },
  "nats-server": {
    kind: kinds.path,
    unset: "found or fetched",
    description: "The nats-server binary to embed.",
  },
} satisfies Record<string, Setting>;

const limits = {
  "max-packet-size": {
    // JetStream cannot store a message over 32 MiB: 2.10.27 acknowledges one, and then loses it.
    kind: kinds.size("128B", "31MiB"),
    default: "8MB",
    description: "Largest packet from a client; never more than NATS's max_payload can carry.",
  },
  "connect-timeout": {
    kind: kinds.seconds(0.1, 3600),
    default: "10",
    description: "Time for a new connection to send its CONNECT.",
  },
  "max-connect-size": {
    kind: kinds.size("128B", "31MiB"),
    default: "256KiB",
    description: "Largest CONNECT packet, its will included.",
  },
  "max-connections": {
    kind: kinds.count(1),
    default: "100000",
    description: "Connections to one edge.",
  },
  "max-pending-connects": {
    kind: kinds.count(1),
    default: "20000",
    description: 'Connects waiting on one edge; past it the answer is "server busy".',
  },
  "max-topic-levels": {
    kind: kinds.count(1, 65_535),
    default: "128",
    description: "Levels in a topic or a filter.",
  },
  "max-subscriptions": {
    kind: kinds.count(1),
    default: "100000",
    description: "Subscriptions of one session.",
  },
  "max-topic-aliases": {
    kind: kinds.count(0, 65_535),
    default: "64",
    description: "Topic aliases that a client may set; 0 allows none.",
  },
  "receive-maximum": {
    kind: kinds.count(1, 8192),
    default: "1024",
    description: "Unacknowledged QoS 1 and 2 messages from one client.",
  },
  "max-inflight": {
    kind: kinds.count(1, 8192),
    default: "1024",
    description:
      "Unacknowledged QoS 1 and 2 messages to one client. Before MQTT 5, the window starts at 20 and grows to this.",
  },
  "max-message-rate": {
    kind: kinds.count(1),
    unset: "no limit",
    description: "Messages that one client may publish each second; a faster one is slowed.",
  },
  "max-byte-rate": {
    kind: kinds.size("1B"),
    unset: "no limit",
    description: "Bytes that one client may publish each second; a faster one is slowed.",
  },
  "max-queued-bytes": {
    kind: kinds.size("1KiB"),
    default: "32MiB",
    description: "Bytes waiting to be written to one connection.",
  },
  "max-queued-bytes-total": {
    kind: kinds.size("1KiB"),
    default: "512MiB",
    description: "Bytes waiting to be written to all of an edge's connections.",
  },
  "max-store-bytes": {
    kind: kinds.size("1KiB", "256TiB"),
    unset: "most of the store's disk",
    description:
      "What the store may take of the disk, cleaning included; near it, messages that need it are refused.",
  },
  "max-session-expiry": {
    kind: kinds.wholeSeconds(1, 0xffff_ffff),
    unset: "what the client asks for",
    description: "Longest time that a session outlives its connection.",
  },
  "max-keep-alive": {
    kind: kinds.wholeSeconds(1, 65_535),
    unset: "what the client asks for",
    description: "Longest keep-alive interval.",
  },
  "route-cache-size": {
    kind: kinds.size("1KiB"),
    default: "64MiB",
    description: "Memory for an edge's cache of routes.",
  },
} satisfies Record<string, Setting>;

const inboxes = {
  "max-inbox-bytes": {
    kind: kinds.size("1KiB"),
    default: "1GiB",
    description:
      "Bytes stored for one persistent session, share group or connector. It gets less if the store is short of room.",
  },
  "inbox-overflow": {
    kind: kinds.choice("drop-newest", "drop-oldest", "end-session", "refuse"),
    default: "drop-newest",
    description: "What happens when an inbox is full.",
  },
} satisfies Record<string, Setting>;

const operations = {
  "trace-rate-max": {
    kind: kinds.count(0),
    default: "100",
    description: "Traces that one edge starts each second; 0 starts none.",
  },
  "trace-deliveries-max": {
    kind: kinds.count(0),
    default: "100",
    description: "Delivery spans for one message on one edge; 0 records only drops.",
  },
  "trace-hide-names": {
    kind: kinds.onOrOff,
    default: "false",
    description: "Keep topics, filters and client ids out of traces.",
  },
  "drain-delay": {
    kind: kinds.seconds(0, 3600),
    default: "0",
    description:
      "How long a stopping edge serves on, unready, for load balancers to notice; 0 is not at all.",
  },
  "drain-rate": {
    kind: kinds.count(1),
    default: "1000",
    description:
      "Connections that an edge closes each second when it stops, or when their credentials are withdrawn.",
  },
} satisfies Record<string, Setting>;

const general = {
  config: optional(kinds.path, "YAML file of settings, whose keys are these names."),
  "log-level": {
    kind: kinds.choice("trace", "debug", "info", "warn", "error"),
    default: "info",
    description: "Least important lines to log.",
  },
  "log-format": {
    kind: kinds.choice("json", "pretty"),
    unset: "pretty on a terminal, else json",
    description: "Format of the log, on standard output.",
  },
} satisfies Record<string, Setting>;

export interface Group {
  readonly title: string;
  /** The commands that use these. The others accept them too, so that all can share one file. */
  readonly commands: readonly CommandName[];
  readonly settings: Readonly<Record<string, Setting>>;
}

const everyCommand = ["start", "edge", "matcher", "connector"] as const;

export const groups: readonly Group[] = [
  { title: "Listening", commands: everyCommand, settings: listeners },
  { title: "Clients", commands: ["start", "edge"], settings: clients },
  { title: "TLS", commands: ["start", "edge"], settings: tls },
  { title: "Authentication", commands: ["start", "edge"], settings: identity },
  { title: "Rules and tenants", commands: ["start", "edge"], settings: rules },
  { title: "Cores", commands: ["start", "edge"], settings: cores },
  { title: "Local cluster", commands: ["start"], settings: local },
  { title: "NATS", commands: everyCommand, settings: cluster },
  { title: "General", commands: everyCommand, settings: general },
  { title: "Tracing and stopping", commands: ["start", "edge"], settings: operations },
  { title: "Limits", commands: ["start", "edge"], settings: limits },
  { title: "Inboxes", commands: ["start", "edge", "connector"], settings: inboxes },
  { title: "Connectors", commands: ["start", "edge", "connector"], settings: connectors },
  { title: "Matchers", commands: ["start", "matcher"], settings: matcher },
];

const all = {
  ...listeners,
  ...clients,
  ...tls,
  ...identity,
  ...rules,
  ...cores,
  ...local,
  ...cluster,
  ...general,
  ...operations,
  ...limits,
  ...inboxes,
  ...connectors,
  ...matcher,
};

export type SettingName = keyof typeof all;
export const schema: Readonly<Record<SettingName, Setting>> = all;
export const settingNames = Object.keys(all) as SettingName[];

type ValueOf<S> =
  S extends Setting<infer T> ? (S extends { default: string } ? T : T | undefined) : never;

/** Sizes are in bytes, and times in seconds. */
export type Settings = { readonly [Name in SettingName]: ValueOf<(typeof all)[Name]> };

export const variablePrefix = "DUNLIN_";

export function variableOf(name: string): string {
  return variablePrefix + name.toUpperCase().replaceAll("-", "_");
}

export function settingsUsedBy(command: CommandName): SettingName[] {
  const used = groups.filter(({ commands }) => commands.includes(command));
  return used.flatMap(({ settings }) => Object.keys(settings) as SettingName[]);
}

export function isSettingName(name: string): name is SettingName {
  return Object.hasOwn(schema, name);
}
