// What the chart's values may be. `npm run docs:settings` writes it to values.schema.json.
import { z } from "zod";
import { schema, settingNames, type SettingName } from "../services/cli/src/settings/schema.ts";

const text = z.string();
const nonEmpty = text.min(1);
const flag = z.boolean();
const count = z.int().min(1);
const textMap = z.record(text, text);
/** Passed on to Kubernetes, which checks it. */
const kubernetes = z.looseObject({});
const kubernetesList = z.array(kubernetes);

const quantity = text.regex(/^\d+(\.\d+)?([kMGT]|[KMGT]i)$/);
const cores = z.union([z.number().positive(), text.regex(/^(\d+m|\d+(\.\d+)?)$/)]);
const secretKey = text.regex(/^[\w.-]+$/);
const fromSecret = { existingSecret: text, key: secretKey };

const image = z.strictObject({
  repository: nonEmpty,
  tag: text,
  pullPolicy: z.enum(["Always", "IfNotPresent", "Never"]),
});

const amounts = z.strictObject({
  cpu: cores.optional(),
  memory: quantity,
  "ephemeral-storage": quantity.optional(),
});

const tier = {
  resources: z.strictObject({ requests: amounts, limits: amounts }),
  whenUnspreadable: z.enum(["ScheduleAnyway", "DoNotSchedule"]),
  extraEnv: kubernetesList,
  podAnnotations: textMap,
  podLabels: textMap,
  nodeSelector: textMap,
  tolerations: kubernetesList,
  affinity: kubernetes,
  priorityClassName: text,
};

const natsFiles = [
  "nats-password-file",
  "nats-token-file",
  "nats-creds",
  "nats-ca",
  "nats-cert",
  "nats-key",
] as const satisfies SettingName[];

/** Other values decide these, or they belong to `dunlin start`. Pods take the place of workers. */
const decided: readonly SettingName[] = [
  ...natsFiles,
  ...(["config", "nats-user", "mqtt-user", "mqtt-password-file", "admin-token-file"] as const),
  ...(["operators-file", "admin-tls-cert", "admin-tls-key", "admin-tls-ca"] as const),
  ...(["port", "http-port", "tls-port", "https-port", "admin-port"] as const),
  ...(["listeners", "proxy-protocol", "tls-cert", "tls-key", "connectors-file"] as const),
  ...(["workers", "edges", "matchers", "data-dir", "nats-server"] as const),
];

/** They end up in a ConfigMap, so none is a secret. Dunlin itself checks their values. */
const freeSettings = settingNames.filter(
  (name) => !decided.includes(name) && !schema[name].kind.traits?.includes("secret"),
);
const settingValue = z.union([text, z.number(), flag, z.array(text)]).meta({ id: "setting" });

const settings = z.strictObject({
  ...Object.fromEntries(freeSettings.map((name) => [name, settingValue.optional()])),
  host: z.enum(["0.0.0.0", "::"]),
  "max-packet-size": z.union([count, text.regex(/^\d+(\.\d+)?(B|[kM]B|[KM]iB?)?$/)]),
  "max-connections": count,
  "drain-delay": z.number().min(0).max(3600),
  "drain-rate": count,
});

const values = z.strictObject({
  /** Helm adds it when this chart is part of another. */
  global: kubernetes.optional(),
  fullnameOverride: text.regex(/^([a-z]([a-z0-9-]*[a-z0-9])?)?$/),
  image,
  imagePullSecrets: z.array(z.strictObject({ name: nonEmpty })),
  settings,
  auth: z.strictObject({ user: text, ...fromSecret, filesSecret: text }),
  admin: z.strictObject({ ...fromSecret, operatorsSecret: text, tlsSecret: text }),
  tls: z.strictObject({ existingSecret: text, keepPlainPorts: flag }),
  service: z.strictObject({
    type: z.enum(["ClusterIP", "NodePort", "LoadBalancer"]),
    annotations: textMap,
    proxyProtocol: flag,
    externalTrafficPolicy: z.enum(["", "Cluster", "Local"]),
    loadBalancerClass: text,
    loadBalancerSourceRanges: z.array(nonEmpty),
  }),
  ingress: z.strictObject({
    enabled: flag,
    className: text,
    annotations: textMap,
    host: text,
    tlsSecret: text,
  }),
  edge: z.strictObject({
    replicas: z.int().min(0),
    autoscaling: z.strictObject({
      enabled: flag,
      minReplicas: count,
      maxReplicas: count,
      targetCpu: cores.nullish(),
      targetConnections: count.nullish(),
      scaleInAfterSeconds: z.int().min(0).max(3600),
      scaleInPeriodSeconds: count.max(1800),
    }),
    ...tier,
  }),
  matcher: z.strictObject({ replicas: z.int().min(0), ...tier }),
  /** Dunlin itself checks each. */
  connectors: z.record(text, z.looseObject({ type: nonEmpty })),
  connector: z.strictObject({ replicas: z.int().min(0), filesSecret: text, ...tier }),
  nats: z.strictObject({
    image,
    replicas: z.literal([1, 3, 5]),
    storage: z.strictObject({ size: quantity, className: text }),
    ...fromSecret,
    ...tier,
  }),
  externalNats: z.strictObject({
    urls: z.array(text.regex(/^(nats|tls):\/\/[^@\s]+$/)),
    user: text,
    existingSecret: text,
    keys: z.strictObject(Object.fromEntries(natsFiles.map((name) => [name, secretKey.optional()]))),
  }),
  backup: z
    .strictObject({
      schedule: text.regex(/^(@\w+|\S+( +\S+){4})?$/),
      timeZone: nonEmpty,
      keep: count.max(999_999),
      deadlineSeconds: count,
      existingClaim: text,
      storage: z.strictObject({ size: quantity, className: text }),
      ...tier,
    })
    .omit({ whenUnspreadable: true }),
  networkPolicy: z.strictObject({
    enabled: flag,
    clientsFrom: kubernetesList,
    adminFrom: kubernetesList,
    natsFrom: kubernetesList,
  }),
  otlp: z.strictObject({
    endpoint: text.regex(/^(https?:\/\/[^@\s]+)?$/),
    sampleRatio: z.union([z.number().min(0).max(1), text.regex(/^(0(\.\d+)?|1(\.0+)?)$/)]),
  }),
  serviceMonitor: z.strictObject({
    enabled: flag,
    interval: text.regex(/^\d+[sm]$/),
    labels: textMap,
    tlsConfig: kubernetes,
    tokenSecret: text,
  }),
  alerts: z.strictObject({ enabled: flag, labels: textMap, runbookUrl: text.optional() }),
  dashboard: z.strictObject({ enabled: flag, labels: textMap }),
  test: z.strictObject({ topic: text.regex(/^[^+#$][^+#]*$/) }),
});

export const chartSchema = z.toJSONSchema(values, { target: "draft-7" });
