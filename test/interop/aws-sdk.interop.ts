// AWS's device SDKs, with certificates like those that AWS issues: one name, and a CA that the broker
// does not know. Each SDK is handed its endpoint and its keys, and has its metrics off.
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { join } from "node:path";
import { iot, mqtt, mqtt5 } from "aws-iot-device-sdk-v2";
import { describe, expect, onTestFinished } from "vitest";
import { ANY_TLS_PORTS, as, passwordFile, tlsEndpoint } from "../access/helpers.ts";
import { Mount } from "../access/mount.ts";
import { createAuthority, type Pair } from "../access/pki.ts";
import { scratchFolder } from "../cli/command.ts";
import { command } from "../operations/admin.ts";
import type { Dunlin } from "../support/dunlin.ts";
import { sharingCluster } from "../support/fixtures.ts";
import { Mailbox } from "../support/mailbox.ts";
import { LOOPBACK } from "../support/ports.ts";

// The first SDK has no types.
const v1 = createRequire(import.meta.url)("aws-iot-device-sdk");

const ALPN = "x-amzn-mqtt-ca";
const [root, amazon] = [await createAuthority("root"), await createAuthority("elsewhere")];

const arn = (resource: string) => `arn:aws:iot:eu-west-1:012345678901:${resource}`;
const OWN = "${iot:Connection.Thing.Attributes[site]}/${iot:Connection.Thing.ThingName}";
const policy = (...statements: object[]) =>
  JSON.stringify({
    Version: "2012-10-17",
    Statement: statements.map((each) => ({ Effect: "Allow", ...each })),
  });
const policies = new Mount({
  "device.json": policy(
    {
      Action: "iot:Connect",
      Resource: "*",
      Condition: { Bool: { "iot:Connection.Thing.IsAttached": "true" } },
    },
    { Action: "iot:Subscribe", Resource: arn(`topicfilter/${OWN}/*`) },
    {
      Action: ["iot:Publish", "iot:Receive"],
      Resource: arn(`topic/${OWN}/*`),
      Condition: {
        StringEquals: {
          "iot:Connection.Thing.ThingTypeName": "pump",
          "iot:Certificate.Subject.CommonName": "AWS IoT Certificate",
        },
      },
    },
  ),
  "backend.json": policy({ Action: "iot:*", Resource: "*" }),
  "attachments.yaml": "backend: backend",
});
const files = new Mount({
  ...(await root.issue("broker")),
  passwords: await passwordFile("backend"),
});

const test = sharingCluster({
  flags: {
    ...ANY_TLS_PORTS,
    "device-registry": "true",
    "tls-cert": files.path("cert"),
    "tls-key": files.path("key"),
    "password-file": files.path("passwords"),
    "policy-dir": policies.folder,
  },
});

interface Target extends Pair {
  readonly port: number;
  readonly clientId: string;
  onMessage(text: string): void;
}

/** All at QoS 1. */
interface Device {
  subscribe(filter: string): Promise<unknown>;
  unsubscribe(filter: string): Promise<unknown>;
  publish(topic: string, text: string): Promise<unknown>;
  end(): Promise<unknown>;
}

const textOf = (payload: unknown) => Buffer.from(payload as ArrayBuffer).toString();

async function first({ port, clientId, cert, key, onMessage }: Target): Promise<Device> {
  const device = v1.device({
    host: LOOPBACK,
    // It would send the address as a server name, which TLS forbids.
    servername: "",
    port,
    clientId,
    clientCert: Buffer.from(cert),
    privateKey: Buffer.from(key),
    caCert: Buffer.from(root.cert),
    ALPNProtocols: [ALPN],
    enableMetrics: false,
  });
  onTestFinished(() => void device.end(true));
  device.on("message", (_: string, payload: Buffer) => onMessage(textOf(payload)));
  await once(device, "connect");
  const call = (method: string, ...args: unknown[]) =>
    new Promise((resolve, reject) =>
      device[method](...args, (error?: Error) => (error ? reject(error) : resolve(undefined))),
    );
  return {
    subscribe: (filter) => call("subscribe", filter, { qos: 1 }),
    unsubscribe: (filter) => call("unsubscribe", filter),
    publish: (topic, text) => call("publish", topic, text, { qos: 1 }),
    end: () => call("end", false),
  };
}

/** Its builder offers the ALPN name on any port. */
async function second({ port, clientId, cert, key, onMessage }: Target): Promise<Device> {
  const config = iot.AwsIotMqttConnectionConfigBuilder.new_mtls_builder(cert, key)
    .with_certificate_authority(root.cert)
    .with_endpoint(LOOPBACK)
    .with_port(port)
    .with_client_id(clientId)
    .build();
  const connection = new mqtt.MqttClient().new_connection({
    ...config,
    disable_metrics: true,
    metrics: undefined,
  });
  connection.on("message", (_, payload) => onMessage(textOf(payload)));
  // `connect` rejects with the same.
  connection.on("error", () => {});
  await connection.connect();
  let ended: Promise<void> | undefined;
  const end = () => (ended ??= connection.disconnect());
  onTestFinished(end);
  return {
    subscribe: (filter) => connection.subscribe(filter, mqtt.QoS.AtLeastOnce),
    unsubscribe: (filter) => connection.unsubscribe(filter),
    publish: (topic, text) => connection.publish(topic, text, mqtt.QoS.AtLeastOnce),
    end,
  };
}

async function secondWithMqtt5({ port, clientId, cert, key, onMessage }: Target): Promise<Device> {
  const config = iot.AwsIotMqtt5ClientConfigBuilder.newDirectMqttBuilderWithMtlsFromMemory(
    LOOPBACK,
    cert,
    key,
  )
    .withCertificateAuthority(root.cert)
    .withPort(port)
    .withConnectProperties({ clientId, keepAliveIntervalSeconds: 1200 })
    .build();
  const client = new mqtt5.Mqtt5Client({ ...config, disableMetrics: true, metrics: undefined });
  onTestFinished(() => (client.stop(), client.close()));
  client.on("messageReceived", ({ message }) => onMessage(textOf(message.payload)));
  await new Promise((resolve, reject) => {
    client.on("connectionSuccess", resolve).on("connectionFailure", ({ error }) => reject(error));
    client.start();
  });
  const qos = mqtt5.QoS.AtLeastOnce;
  return {
    subscribe: (topicFilter) => client.subscribe({ subscriptions: [{ topicFilter, qos }] }),
    unsubscribe: (filter) => client.unsubscribe({ topicFilters: [filter] }),
    publish: (topicName, payload) => client.publish({ topicName, payload, qos }),
    end: () => Promise.all([once(client, "stopped"), client.stop({ reasonCode: 0 })]),
  };
}

async function register(edge: Dunlin, name: string): Promise<Pair> {
  const pair = await amazon.issue("AWS IoT Certificate");
  const file = join(scratchFolder(), "device.pem");
  writeFileSync(file, pair.cert);
  const settings = ["--policy=device", "--type=pump", "--attribute=site=oslo"];
  await command(edge, "devices", "add", name, `--cert=${file}`, ...settings);
  return pair;
}

describe.for([
  { name: "aws-iot-device-sdk", start: first },
  { name: "aws-iot-device-sdk-v2", start: second },
  { name: "aws-iot-device-sdk-v2 with MQTT 5", start: secondWithMqtt5 },
])("$name", ({ start }) => {
  test("is known by its certificate on both TLS ports, and keeps to its policy", async ({
    e1,
    e2,
    connect,
    ns,
  }) => {
    const pair = await register(e2, ns);
    const [backend, watcher] = [await connect(e2, as("backend")), await connect(e2, as("backend"))];
    await backend.subscribe("+/+/up");
    await watcher.subscribe([`$aws/events/+/+/${ns}`, `$aws/events/+/+/${ns}-other`]);
    const inbox = new Mailbox<string>("a message for the device");
    const target = { ...pair, clientId: ns, onMessage: (text: string) => inbox.put(text) };

    const { port: mqttPort, httpPort } = tlsEndpoint(e1);
    for (const port of [mqttPort, httpPort!]) {
      const device = await start({ ...target, port });
      await device.subscribe(`oslo/${ns}/down`);
      await backend.publish(`oslo/${ns}/down`, `to ${port}`);
      expect(await inbox.take()).toBe(`to ${port}`);
      await device.publish(`bergen/${ns}/up`, "forbidden");
      await device.publish(`oslo/${ns}/up`, `from ${port}`);
      expect((await backend.receive()).text).toBe(`from ${port}`);
      await device.unsubscribe(`oslo/${ns}/down`);
      await device.end();

      expect((await watcher.receiveMany(4)).map(({ text }) => JSON.parse(text))).toMatchObject([
        { eventType: "connected", thingName: ns },
        { eventType: "subscribed", topics: [`oslo/${ns}/down`] },
        { eventType: "unsubscribed" },
        { eventType: "disconnected", clientInitiatedDisconnect: true },
      ]);
    }

    await expect(start({ ...target, port: mqttPort, clientId: `${ns}-other` })).rejects.toThrow();
    expect(JSON.parse((await watcher.receive()).text)).toMatchObject({
      eventType: "connect_failed",
      thingName: ns,
      connectFailureReason: "AUTHORIZATION_FAILED",
    });
  });
});

test("the user name in which an SDK reports its version does not get in the way", async ({
  e1,
  connect,
  ns,
}) => {
  const tls = { ca: root.cert, ...(await register(e1, ns)) };
  const client = await connect(tlsEndpoint(e1), {
    tls,
    clientId: ns,
    username: "?SDK=Any&Version=1",
  });
  expect(await client.subscribe(`oslo/${ns}/down`)).toEqual([1]);
});
