import { readFileSync } from "node:fs";
import { join } from "node:path";
import {
  PrometheusRule,
  ServiceMonitor,
} from "@kubernetes-models/prometheus-operator/monitoring.coreos.com/v1";
import { beforeAll, describe, expect, test } from "vitest";
import { parse } from "yaml";
import { chartSchema } from "../../scripts/chart-schema.ts";
import { CHART, helm, Release } from "./support/helm.ts";
import { ROOT } from "./support/programs.ts";
import { VALUE_SETS } from "./support/values.ts";

const releases = {} as Record<keyof typeof VALUE_SETS, Release>;
const setNames = Object.keys(VALUE_SETS) as (keyof typeof VALUE_SETS)[];

beforeAll(async () => {
  for (const name of setNames) releases[name] = await Release.render(VALUE_SETS[name]);
});

const settingsOf = (release: Release) =>
  parse(release.get("ConfigMap", "dunlin").data!["dunlin.yaml"]!);

const variable = (release: Release, component: "edge" | "matcher", wanted: string) =>
  release.pod(component).spec!.containers[0]!.env!.find(({ name }) => name === wanted)?.value;

const selected = (release: Release, selector: Record<string, string>) =>
  release.pods.filter(({ metadata }) =>
    Object.entries(selector).every(([label, value]) => metadata!.labels![label] === value),
  );

describe.each(setNames)("with the values %s", (name) => {
  test("helm lint --strict passes", async () => {
    expect(await helm(["lint", "--strict", CHART], VALUE_SETS[name])).toContain(
      "0 chart(s) failed",
    );
  });

  test("each Service, budget and policy selects one kind of pod, which has its ports", () => {
    const release = releases[name];
    for (const { spec } of release.all("Service")) {
      const [pod, ...others] = selected(release, spec!.selector!);
      expect(others).toEqual([]);
      const ports = pod!.spec!.containers[0]!.ports!.flatMap((it) => [it.name, it.containerPort]);
      for (const { port, targetPort = port } of spec!.ports!) expect(ports).toContain(targetPort);
    }
    for (const selector of [
      ...release.all("PodDisruptionBudget").map(({ spec }) => spec!.selector!),
      ...release.all("NetworkPolicy").map(({ spec }) => spec!.podSelector),
    ]) {
      expect(selected(release, selector.matchLabels!)).toHaveLength(1);
    }
  });

  test("every pod is locked down, and every server has three distinct probes", () => {
    for (const { spec } of releases[name].pods) {
      expect(spec).toMatchObject({
        enableServiceLinks: false,
        automountServiceAccountToken: false,
        securityContext: { runAsNonRoot: true },
        containers: [{ securityContext: { readOnlyRootFilesystem: true } }],
      });
      if (spec!.restartPolicy === "Never") continue;
      const { startupProbe, readinessProbe, livenessProbe } = spec!.containers[0]!;
      const questions = [startupProbe!, readinessProbe!, livenessProbe!].map((probe) =>
        JSON.stringify(probe.httpGet ?? probe.tcpSocket),
      );
      expect(new Set(questions).size).toBe(3);
    }
  });
});

test("generated credentials are random, and appear only in their Secret", () => {
  const generated = releases.defaults.secrets.dunlin!;
  expect(Object.keys(generated)).toEqual(["admin-token", "mqtt-password", "nats-password"]);
  const values = [...Object.values(generated), ...Object.values(releases.public.secrets.dunlin!)];
  expect(new Set(values).size).toBe(6);
  const rest = JSON.stringify(releases.defaults.manifests.filter(({ kind }) => kind !== "Secret"));
  for (const value of values) expect(rest).not.toContain(value);
  expect(releases.existing.secrets).toEqual({});
});

test.each([
  ["defaults", { graceSeconds: 10 + 20 + 30, heapMib: 1024, queuedBytes: 2 ** 29 }],
  ["public", { graceSeconds: 1 + 2000 + 30, heapMib: 768, queuedBytes: 384 * 2 ** 20 }],
] as const)("an edge's grace period and memory follow from the values %s", (name, expected) => {
  const release = releases[name];
  expect(release.pod("edge").spec!.terminationGracePeriodSeconds).toBe(expected.graceSeconds);
  expect(variable(release, "edge", "NODE_OPTIONS")).toBe(
    `--max-old-space-size=${expected.heapMib}`,
  );
  expect(settingsOf(release)["max-queued-bytes-total"]).toBe(expected.queuedBytes);
});

test("a matcher's limit is two fifths of its pod's memory", () => {
  expect(settingsOf(releases.defaults)["max-matcher-memory"]).toBe(Math.floor(0.4 * 2 ** 31));
});

test.each([
  ["defaults", { payload: 8e6 + 2 ** 18, pending: 2 ** 27, store: 9 * 2 ** 30, copies: 3 }],
  ["public", { payload: 32_768_000, pending: 524_288_000, store: 1_979_120_929_996, copies: 3 }],
  ["small", { payload: 2 ** 20, pending: 2 ** 27, store: 450e6, copies: 1 }],
] as const)("NATS's limits follow from the values %s", (name, expected) => {
  const config = releases[name].get("ConfigMap", "dunlin-nats").data!["nats.conf"];
  expect(config).toContain(`max_payload: ${expected.payload}\n`);
  expect(config).toContain(`max_pending: ${expected.pending}\n`);
  expect(config).toContain(`max_file_store: ${expected.store}\n`);
  expect(config).toContain("sync_interval: always\n");
  expect(settingsOf(releases[name])["store-replicas"]).toBe(expected.copies);
});

test.each([
  ["defaults", ["http", "mqtt"], ["http", "mqtt"], undefined],
  ["public", ["http", "https", "mqtts"], ["https", "mqtts"], ["https", "mqtts"]],
  [
    "existing",
    ["http", "https", "mqtt", "mqtts"],
    ["https", "mqtt", "mqtts"],
    ["https", "mqtt", "mqtts"],
  ],
] as const)(
  "with the values %s, only the Service's ports take PROXY",
  (name, open, served, proxied) => {
    const settings = settingsOf(releases[name]);
    expect(settings.listeners).toEqual(open);
    expect(settings["proxy-protocol"]).toEqual(proxied);
    expect(releases[name].get("Service", "dunlin").spec!.ports!.map((it) => it.name)).toEqual(
      served,
    );
  },
);

test("by default, only the client ports are open to all, and the admin port to nobody", () => {
  const rules = releases.defaults.all("NetworkPolicy").flatMap(({ spec }) => spec!.ingress ?? []);
  const access = rules.map(({ ports, from }) => [
    ports!.map(({ port }) => port),
    from?.map(({ podSelector }) => podSelector!.matchLabels!["app.kubernetes.io/component"]),
  ]);
  expect(access).toEqual([
    [[8080, 1883], undefined],
    [[4222], ["edge", "matcher"]],
    [[6222], ["nats"]],
  ]);
  expect(releases.defaults.all("NetworkPolicy")).toHaveLength(3);
});

test("connector pods exist only with connectors, have no disk, and alone hold their secrets", async () => {
  const secretsOf = (component: "edge" | "connector") =>
    releases.public.pod(component).spec!.volumes!.map(({ secret }) => secret?.secretName);
  const fileOf = (release: Release) =>
    parse(release.get("ConfigMap", "dunlin").data!["connectors.yaml"]!);

  expect(releases.defaults.pod("connector")).toBeUndefined();
  expect(fileOf(releases.defaults)).toEqual({});
  expect(fileOf(releases.public)).toEqual(VALUE_SETS.public.connectors);
  expect(secretsOf("connector")).toEqual([undefined, "admin-certificate", "connectors"]);
  expect(secretsOf("edge")).not.toContain("connectors");
  const [toNats] = releases.public.get("NetworkPolicy", "dunlin-nats").spec!.ingress!;
  expect(JSON.stringify(toNats!.from)).toContain('component":"connector"');

  const without = await Release.render({ ...VALUE_SETS.public, connectors: {} });
  expect(without.pod("edge")).toEqual(releases.public.pod("edge"));
});

test("the autoscaler owns the number of edges, by CPU or by connections", () => {
  const metricsOf = (release: Release) => release.all("HorizontalPodAutoscaler")[0]?.spec!.metrics;
  expect(metricsOf(releases.defaults)).toMatchObject([{ resource: { name: "cpu" } }]);
  expect(metricsOf(releases.public)).toMatchObject([
    { pods: { metric: { name: "dunlin_connections" }, target: { averageValue: "1500000" } } },
  ]);
  expect(releases.defaults.get("Deployment", "dunlin-edge").spec!.replicas).toBeUndefined();
  expect(metricsOf(releases.small)).toBeUndefined();
  expect(releases.small.get("Deployment", "dunlin-edge").spec!.replicas).toBe(1);
});

test("the monitoring resources fit the Prometheus Operator's schemas, and find every tier", () => {
  const monitor = releases.public.get("ServiceMonitor", "dunlin");
  new ServiceMonitor(monitor).validate();
  new PrometheusRule(releases.public.get("PrometheusRule", "dunlin")).validate();
  const { matchLabels, matchExpressions: [expression] = [] } = monitor.spec.selector;
  const scraped = releases.public
    .all("Service")
    .filter(({ metadata }) => expression!.values!.includes(metadata!.labels![expression!.key]!));
  expect(scraped).toMatchObject(
    ["dunlin-connector", "dunlin-edge", "dunlin-matcher"].map((name) => ({
      metadata: { name, labels: matchLabels },
      spec: { ports: [{ name: monitor.spec.endpoints[0]!.port }] },
    })),
  );
});

test("pods spread over nodes with no zone label, and over zones beside a tier's own affinity", async () => {
  const own = { weight: 1, podAffinityTerm: { topologyKey: "rack" } };
  const podAntiAffinity = { preferredDuringSchedulingIgnoredDuringExecution: [own] };
  const release = await Release.render({ edge: { affinity: { podAntiAffinity } } });

  for (const component of ["edge", "matcher", "nats"] as const) {
    const { topologySpreadConstraints, affinity } = release.pod(component).spec!;
    const labelSelector = { matchLabels: { "app.kubernetes.io/component": component } };
    // The scheduler passes over a node that lacks the label of any one constraint.
    expect(topologySpreadConstraints).toMatchObject([
      { topologyKey: "kubernetes.io/hostname", labelSelector },
    ]);
    expect(
      affinity!.podAntiAffinity!.preferredDuringSchedulingIgnoredDuringExecution,
    ).toMatchObject([
      ...(component === "edge" ? [own] : []),
      { podAffinityTerm: { topologyKey: "topology.kubernetes.io/zone", labelSelector } },
    ]);
  }
});

const CERTIFIED = {
  tls: { existingSecret: "certificate" },
  settings: { "tls-require-client-cert": "Yes", "tls-client-ca": "/etc/dunlin/access/ca" },
};

test("with client certificates, no plain port is open and nothing tries to do without", async () => {
  const release = await Release.render(CERTIFIED);
  const notes = await helm(["install", "dunlin", CHART, "--dry-run=client"], CERTIFIED);

  expect(settingsOf(release).listeners).toEqual(["https", "mqtts"]);
  const { ports } = release.pod("edge").spec!.containers[0]!;
  expect(ports!.map(({ name }) => name)).toEqual(["admin", "https", "mqtts"]);
  expect(release.all("Pod")).toEqual([]);
  expect(notes).toMatch(/mosquitto_pub .* -p 8883 .* --cert /);
  expect(notes).not.toMatch(/helm .* test/);
});

test("by default, copies of the store share no node while another is free", () => {
  expect(releases.defaults.pod("nats").spec!.topologySpreadConstraints).toMatchObject([
    { maxSkew: 1, whenUnsatisfiable: "DoNotSchedule", nodeTaintsPolicy: "Honor" },
  ]);
});

test("nats-domain reaches the settings of edges and matchers", async () => {
  const values = { externalNats: { urls: ["nats://leaf"] }, settings: { "nats-domain": "hub" } };
  expect(settingsOf(await Release.render(values))["nats-domain"]).toBe("hub");
});

test("release names that differ only in a dot, or past the limit, do not collide", async () => {
  const names = ["a.b", "a-b", `${"x".repeat(52)}1`, `${"x".repeat(52)}2`];
  const secrets = [];
  for (const name of names) secrets.push(...Object.keys((await Release.render({}, name)).secrets));
  expect(new Set(secrets).size).toBe(names.length);
});

test.each([
  ["a misspelt key", { edge: { replica: 3 } }, /'replica'/],
  ["a misspelt setting", { settings: { "max-conections": 5 } }, /'max-conections'/],
  ["a secret in settings", { settings: { "admin-token": "x" } }, /'admin-token'/],
  ["a password in a URL", { externalNats: { urls: ["nats://a:b@c"] } }, /externalNats\/urls/],
  ["two NATS servers", { nats: { replicas: 2 } }, /nats\/replicas/],
  ["memory in millibytes", { edge: { resources: { limits: { memory: "512m" } } } }, /memory/],
  ["an Ingress with no host", { ingress: { enabled: true } }, /needs ingress.host/],
  ["a scrape that is blocked", { serviceMonitor: { enabled: true } }, /networkPolicy.adminFrom/],
  ["PROXY headers from anyone", { service: { proxyProtocol: true } }, /networkPolicy.clientsFrom/],
  ["nothing to scale by", { edge: { autoscaling: { targetCpu: null } } }, /needs targetCpu/],
  ["a domain of our own NATS", { settings: { "nats-domain": "hub" } }, /needs externalNats.urls/],
  ["client certificates without TLS", { settings: CERTIFIED.settings }, /needs tls.existingSecret/],
  [
    "an Ingress past client certificates",
    { ...CERTIFIED, ingress: { enabled: true, host: "a" } },
    /without the certificate/,
  ],
  ["keys of no Secret", { externalNats: { keys: { "nats-ca": "ca" } } }, /needs externalNats/],
])("refuses %s", async (_, values, problem) => {
  await expect(Release.render(values)).rejects.toThrow(problem);
});

test("values.schema.json is current: `npm run docs:settings` writes it", () => {
  expect(JSON.parse(readFileSync(join(CHART, "values.schema.json"), "utf8"))).toEqual(chartSchema);
});

test("the chart, the image and the compose file have the same release of NATS", () => {
  const read = (path: string) => readFileSync(join(ROOT, path), "utf8");
  const { image } = releases.defaults.pod("nats").spec!.containers[0]!;
  expect(read("Dockerfile")).toContain(`FROM ${image} `);
  expect(read("compose.yaml")).toContain(`image: ${image}\n`);
});
