import { beforeAll, expect, test } from "vitest";
import { SHARD_COUNT } from "@dunlin/topic";
import { anchorsOf } from "../manual/pages.ts";
import { until } from "../support/until.ts";
import { NAMESPACE, Release } from "./support/helm.ts";
import { LocalRelease } from "./support/local-release.ts";
import { newCertificate, newFile, run } from "./support/programs.ts";
import { MONITORED } from "./support/values.ts";

type Tier = "edge" | "matcher" | "connector";

const MAX_CONNECTIONS = 50_000;

let release: Release;
let alertsFile: string;
let alerts: { alert?: string; expr: string | number; annotations?: Record<string, string> }[];
let panelQueries: string[];

beforeAll(async () => {
  release = await Release.render({
    ...MONITORED,
    tls: { existingSecret: "certificate" },
    settings: { "max-connections": MAX_CONNECTIONS },
    edge: { autoscaling: { minReplicas: 1 } },
    matcher: { replicas: 1 },
    connectors: { alerts: { type: "webhook", url: "http://127.0.0.1:1/", out: ["alarm"] } },
    connector: { replicas: 1 },
    nats: { replicas: 1 },
  });
  const { spec } = release.get("PrometheusRule", "dunlin");
  alertsFile = newFile("alerts.yaml", JSON.stringify(spec));
  alerts = spec.groups![0]!.rules!;
  const [json] = Object.values(release.get("ConfigMap", "dunlin-dashboard").data!);
  const panels: { targets: { expr: string }[] }[] = JSON.parse(json!).panels;
  panelQueries = panels.flatMap(({ targets }) => targets.map(({ expr }) => expr));
});

test("promtool accepts the alerts and the dashboard's queries", async () => {
  const rules = panelQueries.map((query, index) => ({
    record: `panel:${index}`,
    expr: query.replaceAll("$__rate_interval", "5m"),
  }));
  const panelsFile = newFile(
    "panels.yaml",
    JSON.stringify({ groups: [{ name: "panels", rules }] }),
  );
  const report = await run("promtool", ["check", "rules", alertsFile, panelsFile]);
  expect(report.match(/SUCCESS: [1-9]\d* rules/g)).toHaveLength(2);
});

test("each alert links to an entry of its own in the runbook, and no entry is left over", () => {
  const links = alerts.map(({ annotations }) => annotations!.runbook_url);
  const entries = anchorsOf("docs/runbook.md").filter((anchor) => anchor.startsWith("dunlin"));
  expect(links.toSorted()).toEqual(entries.map((anchor) => `docs/runbook.md#${anchor}`).sort());
});

test("every metric in a query is served by the pods that the query selects", async (context) => {
  const secrets = { certificate: await newCertificate("mqtt.example.com") };
  const local = await LocalRelease.start(release, context, { secrets });
  const scrape = async (tier: Tier) =>
    (await fetch(`http://${local.running[tier][0]!.address}:9080/metrics`)).text();
  await until("a measurement", async () => (await scrape("edge")).includes("connector_up"));
  const served = {
    edge: await scrape("edge"),
    matcher: await scrape("matcher"),
    connector: await scrape("connector"),
  };

  for (const query of [...alerts.map(({ expr }) => String(expr)), ...panelQueries]) {
    const uses = [...query.matchAll(/(dunlin_\w+)\{namespace="iot",job=~?"([^"]+)"/g)];
    expect(uses.length, query).toBe(query.match(/dunlin_/g)!.length);
    for (const [, name, job] of uses) {
      const declaration = `# TYPE ${name!.replace(/_bucket$/, " histogram")}`;
      for (const tier of job!.match(/edge|matcher|connector/g) as Tier[]) {
        expect(served[tier], `${name} on a ${tier}`).toMatch(new RegExp(`^${declaration}\\b`, "m"));
      }
    }
  }
  expect(served.matcher).toContain(`\ndunlin_shards ${SHARD_COUNT}\n`);
});

test("each alert fires on its own trouble, and none on a healthy cluster", async () => {
  const series = (name: string, tier: string, labels = "") =>
    `dunlin_${name}{namespace="${NAMESPACE}",job="dunlin-${tier}",pod="a"${labels}}`;
  const bucket = (name: string, le: string) =>
    series(`${name}_seconds_bucket`, "edge", `,le="${le}"`);
  const drops = (reason: string) => series("messages_dropped_total", "edge", `,reason="${reason}"`);
  const reloadFailed = series("reload_failed", "edge", ',setting="acl-file"');
  const connector = (name: string) => series(`connector_${name}`, "edge", ',connector="alerts"');
  const expiry = (setting: string) =>
    series("tls_expiry_timestamp_seconds", "edge", `,setting="${setting}"`);
  // The clock of the samples starts at 0.
  const [minute, day] = [60, 86_400];
  // One sample a minute, for half an hour.
  const [rising, gone] = ["0+60x30", "_x30"];
  const steady = (value: number) => `${value}+0x30`;

  const healthy = {
    [series("connections", "edge")]: steady(0.88 * MAX_CONNECTIONS),
    [series("shards", "matcher")]: steady(SHARD_COUNT),
    [series("store_full", "edge")]: steady(0),
    [series("store_fullness_ratio", "matcher")]: steady(0.75),
    [series("tenant_fullness_ratio", "matcher")]: steady(0.75),
    [series("disk_full", "matcher")]: steady(0),
    [series("store_losses_total", "matcher")]: steady(0),
    [reloadFailed]: "1+0x10 0+0x19",
    [connector("up")]: "1+0x25 0+0x4",
    [connector("backlog_age_seconds")]: steady(240),
    [connector("set_aside_messages")]: steady(0),
    [expiry("tls-cert")]: steady(15 * day),
    [expiry("tls-client-ca")]: steady(900 * day),
    [expiry("tls-client-crl")]: steady(60 * minute),
    ...Object.fromEntries(
      [
        "expired",
        "disconnected",
        "not_authorized",
        "clean_start",
        "session_expired",
        "session_deleted",
        "session_ended",
        "set_aside_discarded",
      ].map((reason) => [drops(reason), rising]),
    ),
    [drops("too_large")]: steady(7),
    [series("process_heap_used_bytes", "matcher")]: steady(80),
    [series("process_heap_limit_bytes", "matcher")]: steady(100),
    [series("journal_memory_bytes", "matcher")]: steady(75),
    [series("journal_memory_limit_bytes", "matcher")]: steady(100),
    ...Object.fromEntries(
      ["publish_duration", "event_loop_delay"]
        .flatMap((name) => ["0.1", "5", "+Inf"].map((le) => bucket(name, le)))
        .map((name) => [name, rising]),
    ),
  };
  const troubles: [alert: string | undefined, change: Record<string, string>][] = [
    [undefined, {}],
    ["DunlinHasNoEdge", { [series("connections", "edge")]: gone }],
    ["DunlinShardsMissing", { [series("shards", "matcher")]: gone }],
    ["DunlinShardsMissing", { [series("shards", "matcher")]: steady(SHARD_COUNT - 1) }],
    ["DunlinStoreFull", { [series("store_full", "edge")]: steady(1) }],
    ["DunlinDiskFull", { [series("disk_full", "matcher")]: steady(1) }],
    ["DunlinStoreDamaged", { [series("damaged_partitions", "matcher")]: steady(1) }],
    ["DunlinStoreLost", { [series("store_losses_total", "matcher")]: "0+0x10 1+0x19" }],
    ["DunlinStoreNearlyFull", { [series("store_fullness_ratio", "matcher")]: steady(0.85) }],
    ["DunlinTenantNearlyFull", { [series("tenant_fullness_ratio", "matcher")]: steady(0.85) }],
    ["DunlinMatcherMemoryNearLimit", { [series("journal_memory_bytes", "matcher")]: steady(85) }],
    ["DunlinDropsMessages", { [drops("queue_full")]: rising }],
    ["DunlinDropsMessages", { [drops("queue_full")]: "_x25 1+0x5" }],
    ["DunlinReloadFailed", { [reloadFailed]: "0+0x25 1+0x4" }],
    ["DunlinConnectorBehind", { [connector("backlog_age_seconds")]: rising }],
    ["DunlinConnectorDown", { [connector("up")]: steady(0) }],
    ["DunlinConnectorSetsAside", { [connector("set_aside_messages")]: steady(1) }],
    [
      "DunlinConnectorReloadFailed",
      { [series("connectors_reload_failed", "connector")]: steady(1) },
    ],
    ["DunlinCertificateExpiring", { [expiry("tls-cert")]: steady(13 * day) }],
    ["DunlinCertificateExpiring", { [expiry("tls-client-ca")]: steady(minute) }],
    ["DunlinRevocationListExpiring", { [expiry("tls-client-crl")]: steady(33 * minute) }],
    ["DunlinRevocationListExpiring", { [expiry("tls-client-crl")]: steady(-day) }],
    [undefined, { [expiry("tls-client-crl")]: `${20 * minute}+0x18 ${40 * minute}+0x11` }],
    ["DunlinPublishesSlow", { [bucket("publish_duration", "0.1")]: steady(0) }],
    [
      "DunlinNearConnectionLimit",
      { [series("connections", "edge")]: steady(0.92 * MAX_CONNECTIONS) },
    ],
    ["DunlinEventLoopLate", { [bucket("event_loop_delay", "0.1")]: steady(0) }],
    ["DunlinHeapNearLimit", { [series("process_heap_used_bytes", "matcher")]: steady(90) }],
  ];
  for (const { alert } of alerts) expect(troubles.map(([name]) => name)).toContain(alert);

  const tests = troubles.map(([alert, change]) => ({
    interval: "1m",
    input_series: Object.entries({ ...healthy, ...change }).map(([series, values]) => ({
      series,
      values,
    })),
    promql_expr_test: [
      {
        expr: 'count by (alertname) (ALERTS{alertstate="firing"})',
        eval_time: "30m",
        exp_samples: alert ? [{ labels: `{alertname="${alert}"}`, value: 1 }] : [],
      },
    ],
  }));
  const file = newFile("tests.yaml", JSON.stringify({ rule_files: [alertsFile], tests }));
  expect(await run("promtool", ["test", "rules", file])).toContain("SUCCESS");
});
