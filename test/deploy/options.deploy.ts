// The chart's options, run as local processes.
import { connectAsync } from "mqtt";
import { expect, test } from "vitest";
import { sendRequest } from "@dunlin/admin";
import { natsBinary } from "../support/nats-source.ts";
import { startNats } from "../support/nats.ts";
import { startCollector } from "./support/collector.ts";
import { CHART, helm, Release } from "./support/helm.ts";
import { LocalRelease } from "./support/local-release.ts";
import { CLEAN_ENV, loopbackNetwork, newFolder, run, newCertificate } from "./support/programs.ts";
import { FROM_BALANCER } from "./support/values.ts";

const ONE_OF_EACH = {
  edge: { autoscaling: { minReplicas: 1 } },
  matcher: { replicas: 1 },
  nats: { replicas: 1 },
};

test("by default a password is needed, and the commands in the notes work", async (context) => {
  const release = await Release.render(ONE_OF_EACH);
  const password = release.secrets.dunlin!["mqtt-password"]!;
  const local = await LocalRelease.start(release, context);
  const edge = local.running.edge[0]!;

  const url = `mqtt://${edge.address}:1883`;
  await expect(connectAsync(url, { reconnectPeriod: 0 })).rejects.toThrow(/refused/);
  expect((await fetch(`http://${edge.address}:9080/api/v1/status`)).status).toBe(401);
  const status = edge.exec(["dunlin", "status"]);
  await status.exited;
  expect(status.output).toContain("1 edge, 1 matcher");

  const notes = await helm(["install", "dunlin", CHART, "--dry-run=client"], ONE_OF_EACH);
  const commands = /^ {2}options=.*?mosquitto_sub -h[^\n]*/ms.exec(notes)![0];
  const kubectl = 'kubectl() { [ "$3" != get ] || printf %s "$SECRET"; }';
  const script = [kubectl, commands.replaceAll("127.0.0.1", edge.address)].join("\n");
  const env = { ...CLEAN_ENV, SECRET: password, TMPDIR: newFolder() };
  expect(await run("bash", ["-ec", script], { env })).toBe("world\n");

  const login = { username: "dunlin", password, protocolVersion: 5 } as const;
  const client = await connectAsync(url, login);
  context.onTestFinished(() => client.endAsync(true));
  await client.publishAsync("largest", Buffer.alloc(8e6 - 20), { qos: 1, retain: true });
  expect(await local.test()).toMatchObject({ code: 0 });
  expect(local.errors()).toEqual([]);
});

test("TLS, PROXY, rules, traces, and existing Secrets and NATS work together", async (context) => {
  const config = "authorization { token: nats-token }";
  const nats = await startNats({ binary: await natsBinary("2.15") }, { config });
  context.onTestFinished(() => nats.close());
  const collector = loopbackNetwork()(1);
  const spans = await startCollector(collector, context);

  const release = await Release.render({
    ...ONE_OF_EACH,
    settings: { "acl-file": "/etc/dunlin/access/acl" },
    auth: { user: "007", existingSecret: "mine", key: "password", filesSecret: "rules" },
    admin: {
      existingSecret: "mine",
      key: "token",
      operatorsSecret: "operators",
      tlsSecret: "admin",
    },
    tls: { existingSecret: "certificate" },
    service: { proxyProtocol: true },
    networkPolicy: FROM_BALANCER,
    ingress: { enabled: true, host: "mqtt.example.com" },
    otlp: { endpoint: "http://collector.monitoring.svc:4318", sampleRatio: 1 },
    externalNats: {
      urls: [`nats://nats.messaging.svc:${nats.port}`],
      existingSecret: "mine",
      keys: { "nats-token-file": "nats" },
    },
  });
  const secrets = {
    // As `kubectl create secret --from-file` makes them.
    mine: { password: "a pass#word\n", token: "a-token\n", nats: "nats-token\n" },
    operators: { "operators.yaml": "vic: { role: viewer, token: the-token-of-a-viewer }\n" },
    admin: await newCertificate("admin.example.com"),
    rules: { acl: "user 007\ntopic readwrite dunlin/#\n" },
    certificate: await newCertificate("mqtt.example.com"),
  };
  const hosts = { "nats.messaging.svc": nats.host, "collector.monitoring.svc": collector };
  const local = await LocalRelease.start(release, context, { secrets, hosts });
  const { address } = local.running.edge[0]!;

  expect(await local.test()).toMatchObject({ code: 0 });
  await expect.poll(() => spans.join()).toMatch(/k8s\.pod\.name.*edge-0/s);

  // As from the Ingress: with neither TLS nor a PROXY header.
  const publish = async (topic: string) => {
    const headers = { authorization: `Basic ${btoa("007:a pass#word")}` };
    const url = `http://${address}:8080/topics/${topic}?qos=1`;
    return (await fetch(url, { method: "POST", headers, body: "hello" })).status;
  };
  expect([await publish("dunlin/a"), await publish("other")]).toEqual([200, 403]);
  const trust = {
    ca: secrets.admin["tls.crt"],
    allowPartialTrustChain: true,
    servername: "admin.example.com",
  };
  const readAudit = async (token: string) => {
    const options = { ...trust, headers: { authorization: `Bearer ${token}` } };
    const response = await sendRequest(`https://${address}:9080/api/v1/audit`, options, 10_000);
    return response.resume().statusCode;
  };
  expect([await readAudit("the-token-of-a-viewer"), await readAudit("a-token")]).toEqual([
    403, 200,
  ]);
  const audit = local.running.edge[0]!.exec(["dunlin", "audit"]);
  await audit.exited;
  expect(audit.output).toMatch(/vic .* listAudit +forbidden/);

  secrets.mine.password = "wrong";
  expect(await local.test()).toMatchObject({ code: 1, output: expect.stringMatching(/refused/) });
  Object.assign(secrets.certificate, await newCertificate("mqtt.example.com"));
  expect(await local.test()).toMatchObject({ code: 1, output: expect.stringMatching(/certif/) });
});
