import { DEFAULT_TENANT, readTextFile, SECRET_BYTES_MAX } from "@dunlin/access";
import { readAddress } from "./address.ts";
import type { ConnectorConfig, MqttConfig, NatsConfig, WebhookConfig } from "./connector.ts";
import type { Fields } from "./fields.ts";
import { readFilters } from "./filters.ts";
import * as shapes from "./shapes.ts";
import { isHeaderValue, readHeaders, readSigningKeys } from "./webhook-fields.ts";

type Common = Pick<ConnectorConfig, Exclude<keyof ConnectorConfig, "type">>;

const TYPE = shapes.oneOf("nats", "webhook", "mqtt");

/** What it gives is of use only if `fields` has found no fault. */
export function readConnector(fields: Fields): ConnectorConfig | undefined {
  if (!fields.has("type")) return fields.fault("type", `is missing; it is ${TYPE.expected}`);
  const type = fields.read("type", TYPE);
  if (type === undefined) return undefined;

  const stripPrefix = fields.read("strip-prefix", shapes.TOPIC_PREFIX) ?? "";
  const common: Common = {
    name: fields.name,
    ...readAddress(fields, type),
    tenant: fields.read("tenant", shapes.TENANT) ?? DEFAULT_TENANT,
    out: readFilters(fields, "out", stripPrefix),
    in: type === "webhook" ? [] : readFilters(fields, "in", stripPrefix),
    stripPrefix,
    prefix:
      fields.read("prefix", type === "nats" ? shapes.SUBJECT_PREFIX : shapes.TOPIC_PREFIX) ?? "",
  };
  const isGiven = (key: string): boolean =>
    fields.has(key) && fields.node(key)!.items?.length !== 0;
  if (!isGiven("out") && (type === "webhook" || !isGiven("in"))) {
    fields.fault("out", `${type === "webhook" ? "" : 'or "in" '}must list at least one filter`);
  }

  const config = { nats: readNats, webhook: readWebhook, mqtt: readMqtt }[type](fields, common);
  fields.refuseOtherKeys(type);
  return config;
}

function readNats(fields: Fields, common: Common): NatsConfig {
  const jetstream = fields.read("jetstream", shapes.SWITCH) ?? true;
  for (const key of ["jetstream-domain", "deliver"]) {
    if (!jetstream && fields.has(key)) fields.fault(key, 'has no use with "jetstream: false"');
  }
  refuseSecondLogin(fields, common, ["token", "token-file", "creds-file"]);
  return {
    ...common,
    type: "nats",
    jetstream,
    jetstreamDomain: fields.read("jetstream-domain", shapes.NAME),
    deliver: fields.read("deliver", shapes.oneOf("all", "new")) ?? "all",
    origin: fields.read("origin", shapes.NAME) ?? "dunlin",
    token: fields.secret("token"),
    credentials: readCredentials(fields),
  };
}

function readCredentials(fields: Fields): string | undefined {
  const path = fields.path("creds-file");
  const file = path && fields.open("creds-file", () => readTextFile(path, SECRET_BYTES_MAX));
  if (!file) return undefined;
  if (/BEGIN NATS USER JWT[^]*BEGIN USER NKEY SEED/.test(file.text)) return file.text;
  return fields.fault("creds-file", "must name a file with a NATS user's JWT and seed");
}

function readWebhook(fields: Fields, common: Common): WebhookConfig {
  const token = fields.secret("token");
  if (token !== undefined && !isHeaderValue(token)) {
    fields.fault(fields.keyOfSecret("token")!, "must be in ASCII");
  }
  refuseSecondLogin(fields, common, ["token", "token-file"]);
  return {
    ...common,
    type: "webhook",
    signingKeys: readSigningKeys(fields),
    token,
    headers: readHeaders(fields),
    timeoutMs: fields.read("timeout", shapes.TIMEOUT_MS) ?? 15_000,
    batchMessagesMax: fields.read("max-batch-messages", shapes.countUpTo(1000)) ?? 100,
    // Below the 100 kB that some popular servers accept by default.
    batchBytesMax: fields.read("max-batch-size", shapes.BATCH_BYTES) ?? 96 * 2 ** 10,
    requestsMax: fields.read("max-requests", shapes.countUpTo(64)) ?? 4,
  };
}

function readMqtt(fields: Fields, common: Common): MqttConfig {
  const version = fields.read("mqtt-version", shapes.oneOf("3.1.1", "5", "5.0"));
  return {
    ...common,
    type: "mqtt",
    clientId: fields.text("client-id") ?? `dunlin-${common.name}`,
    version: version === "5.0" ? "5" : version,
  };
}

function refuseSecondLogin(fields: Fields, { username }: Common, keys: readonly string[]): void {
  // A secret that is given both ways has been reported already.
  const given = keys.filter((key) => fields.has(key) && !fields.has(`${key}-file`));
  const second = given[username === undefined ? 1 : 0];
  if (second !== undefined) fields.fault(second, "is a second way to log in; keep one");
}
