const fromNamespace = (name: string) => [
  { namespaceSelector: { matchLabels: { "kubernetes.io/metadata.name": name } } },
];

/** What service.proxyProtocol needs. */
export const FROM_BALANCER = { clientsFrom: [{ ipBlock: { cidr: "192.0.2.0/24" } }] };

export const MONITORED = {
  serviceMonitor: { enabled: true, labels: { release: "prometheus" } },
  alerts: { enabled: true, labels: { release: "prometheus" } },
  dashboard: { enabled: true },
  networkPolicy: { adminFrom: fromNamespace("monitoring") },
};

/** Between them, these turn every option on and off. */
export const VALUE_SETS = {
  defaults: {},

  public: {
    ...MONITORED,
    admin: { operatorsSecret: "operators", tlsSecret: "admin-certificate" },
    serviceMonitor: {
      ...MONITORED.serviceMonitor,
      tlsConfig: { serverName: "mqtt.example.com" },
      tokenSecret: "prometheus",
    },
    image: { repository: "registry.example.com:5000/dunlin", tag: "1" },
    imagePullSecrets: [{ name: "registry" }],
    settings: { "max-packet-size": "31MiB", "max-connections": 2_000_000, "drain-delay": 0.5 },
    tls: { existingSecret: "certificate" },
    service: {
      type: "LoadBalancer",
      proxyProtocol: true,
      annotations: { "example.com/proxy-protocol": "*" },
      externalTrafficPolicy: "Local",
      loadBalancerClass: "example.com/balancer",
      loadBalancerSourceRanges: ["192.0.2.0/24"],
    },
    ingress: { enabled: true, host: "mqtt.example.com", className: "web", tlsSecret: "web" },
    otlp: { endpoint: "http://collector.monitoring.svc:4318", sampleRatio: 0.00001 },
    networkPolicy: {
      ...MONITORED.networkPolicy,
      ...FROM_BALANCER,
      natsFrom: fromNamespace("backup"),
    },
    edge: {
      autoscaling: { targetCpu: null, targetConnections: 1_500_000 },
      resources: { limits: { memory: "1.5Gi", cpu: 2 } },
      whenUnspreadable: "DoNotSchedule",
      extraEnv: [{ name: "DUNLIN_LOG_LEVEL", value: "warn" }],
      podAnnotations: { "example.com/owner": "iot" },
      podLabels: { team: "iot" },
      nodeSelector: { pool: "edge" },
      tolerations: [{ key: "edge", operator: "Exists" }],
      priorityClassName: "important",
    },
    connectors: {
      alerts: {
        type: "webhook",
        url: "https://example.com/mqtt",
        "secret-file": "/etc/dunlin/connectors/secret",
        out: ["fleet/+/alarm"],
      },
    },
    connector: { filesSecret: "connectors" },
    backup: { schedule: "@daily", storage: { className: "cheap" }, nodeSelector: { pool: "jobs" } },
    nats: { replicas: 5, storage: { size: "2Ti", className: "fast" } },
  },

  small: {
    settings: { "max-packet-size": 1024, "allow-anonymous": true },
    auth: { user: "" },
    edge: { replicas: 1, autoscaling: { enabled: false } },
    matcher: { replicas: 1 },
    nats: { replicas: 1, storage: { size: "500M" } },
    networkPolicy: { enabled: false },
  },

  existing: {
    settings: { "acl-file": "/etc/dunlin/access/acl" },
    auth: { user: "007", existingSecret: "mine", key: "password", filesSecret: "rules" },
    admin: { existingSecret: "mine", key: "token" },
    tls: { existingSecret: "certificate", keepPlainPorts: true },
    ingress: { enabled: true, host: "mqtt.example.com" },
    service: { type: "NodePort", proxyProtocol: true },
    networkPolicy: FROM_BALANCER,
    backup: { schedule: "17 3 * * *", timeZone: "Europe/Oslo", existingClaim: "mine" },
    externalNats: {
      urls: ["nats://nats.messaging.svc:4222"],
      existingSecret: "mine",
      keys: { "nats-token-file": "nats" },
    },
  },
};
