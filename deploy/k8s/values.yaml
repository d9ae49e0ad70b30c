# The start of every resource's name. By default it comes from the release's name.
fullnameOverride: ""

# No image is published: build the Dockerfile, and push it where your cluster can pull it.
image:
  repository: dunlin
  # The chart's appVersion by default.
  tag: ""
  pullPolicy: IfNotPresent

# For every pod, such as [{ name: my-registry }].
imagePullSecrets: []

# Any key of docs/settings.md, but for secrets and what the values below decide.
settings:
  # Use "::" on an IPv6 cluster.
  host: 0.0.0.0
  # NATS's max_payload follows from this.
  max-packet-size: 8MB
  # An edge's grace period follows from these three. drain-delay must be longer than your load
  # balancer takes to stop sending clients to a pod.
  drain-delay: 10
  drain-rate: 1000
  max-connections: 20000

auth:
  # One MQTT user, who may do anything. Empty leaves authentication to `settings`.
  user: dunlin
  # A Secret that holds the user's password. Without one, a password is generated.
  existingSecret: ""
  key: mqtt-password
  # A Secret whose keys become files in /etc/dunlin/access, for password-file, acl-file and such.
  filesSecret: ""

admin:
  # A Secret that holds the token of the admin API and the console. Without one, it is generated.
  existingSecret: ""
  key: admin-token
  # A Secret with operators.yaml, which gives named operators their tokens and roles.
  operatorsSecret: ""
  # A Secret with tls.crt and tls.key. With it, the admin port of every pod speaks only TLS.
  tlsSecret: ""

tls:
  # A Secret with tls.crt and tls.key. With it, clients use ports 8883 and 8443.
  existingSecret: ""
  # Offer 1883 and 8080 as well. They ask for no certificate, even with tls-require-client-cert.
  keepPlainPorts: false

# What clients connect to.
service:
  type: ClusterIP
  annotations: {}
  # Every connection through this Service must start with a PROXY header. Tell your load balancer
  # to send one, usually by an annotation, and name it in networkPolicy.clientsFrom.
  proxyProtocol: false
  externalTrafficPolicy: ""
  loadBalancerClass: ""
  loadBalancerSourceRanges: []

# MQTT over WebSocket at /mqtt, and HTTP publish at /topics.
ingress:
  enabled: false
  className: ""
  annotations: {}
  host: ""
  tlsSecret: ""

edge:
  # Used only when autoscaling is off.
  replicas: 2
  autoscaling:
    enabled: true
    minReplicas: 2
    maxReplicas: 10
    # The average for each pod; null turns one off. An edge uses little more than one core.
    targetCpu: 700m
    # Needs an adapter that offers dunlin_connections through the custom metrics API.
    targetConnections: null
    # Removing an edge disconnects its clients: wait this long, then remove one pod in each period.
    scaleInAfterSeconds: 900
    scaleInPeriodSeconds: 300
  # Half of the memory limit is Node's heap, and a quarter is max-queued-bytes-total. There is no
  # CPU limit, since a throttled edge is late for all its clients at once.
  resources:
    requests: { cpu: 500m, memory: 1Gi }
    limits: { memory: 2Gi }
  # DoNotSchedule leaves a pod pending rather than spread pods unevenly over nodes.
  whenUnspreadable: ScheduleAnyway
  extraEnv: []
  podAnnotations: {}
  podLabels: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  priorityClassName: ""

matcher:
  replicas: 2
  # Three quarters of the memory limit is Node's heap, and two fifths is max-matcher-memory.
  resources:
    requests: { cpu: 500m, memory: 1Gi }
    limits: { memory: 2Gi }
  whenUnspreadable: ScheduleAnyway
  extraEnv: []
  podAnnotations: {}
  podLabels: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  priorityClassName: ""

# The connectors file of docs/connectors.md. Pods follow a change to it with no restart. It becomes a
# ConfigMap, so give secrets as files of connector.filesSecret.
connectors: {}

# The pods that run them, which exist only while there are connectors.
connector:
  # One pod at a time runs each connector, and the others take over when it ends.
  replicas: 2
  # A Secret whose keys become files in /etc/dunlin/connectors, in these pods alone.
  filesSecret: ""
  # Half of the memory limit is Node's heap. A backlog takes none of it.
  resources:
    requests: { cpu: 250m, memory: 256Mi }
    limits: { memory: 1Gi }
  whenUnspreadable: ScheduleAnyway
  extraEnv: []
  podAnnotations: {}
  podLabels: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  priorityClassName: ""

# The chart's own NATS. It is left out when externalNats.urls is set.
nats:
  image:
    repository: nats
    tag: 2.15.1-alpine
    pullPolicy: IfNotPresent
  # 1, 3 or 5. Choose before installing: streams keep the replicas that they were created with.
  replicas: 3
  storage:
    size: 10Gi
    # The cluster's default class if empty.
    className: ""
  # A Secret that holds NATS's password. It goes into URLs, so use letters and digits only.
  # Without one, a password is generated.
  existingSecret: ""
  key: nats-password
  resources:
    requests: { cpu: 250m, memory: 1Gi }
    limits: { memory: 2Gi }
  # Two copies of the store share a node only if there are fewer nodes than copies.
  whenUnspreadable: DoNotSchedule
  extraEnv: []
  podAnnotations: {}
  podLabels: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  priorityClassName: ""

externalNats:
  # With no credentials in them, such as [nats://nats.messaging.svc:4222]. If they are leaf
  # nodes, name the JetStream domain of their hub in settings.nats-domain.
  urls: []
  # Needs nats-password-file among the keys.
  user: ""
  existingSecret: ""
  # For each setting that you need, the key of that Secret which holds its contents. The settings
  # are nats-password-file, nats-token-file, nats-creds, nats-ca, nats-cert and nats-key.
  keys: {}

# Backups of the running store, each into a dated folder on one volume.
backup:
  # As in a crontab, such as "17 3 * * *". Empty is never.
  schedule: ""
  timeZone: Etc/UTC
  # The oldest is removed only once a new one is whole, so the volume must hold one more than this.
  keep: 7
  # A backup that takes longer is ended, and counts as failed.
  deadlineSeconds: 21600
  # A claim of your own, best on other storage than NATS's. Without one, the chart makes this one.
  existingClaim: ""
  storage:
    size: 80Gi
    className: ""
  # It holds the index of one partition at a time. Three quarters of the limit is Node's heap.
  resources:
    requests: { cpu: 250m, memory: 256Mi }
    limits: { memory: 2Gi }
  extraEnv: []
  podAnnotations: {}
  podLabels: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  priorityClassName: ""

# Each list holds NetworkPolicy peers, such as { namespaceSelector: { matchLabels: { ... } } }.
networkPolicy:
  enabled: true
  # Who may reach the client ports. Empty is anyone, which service.proxyProtocol refuses.
  clientsFrom: []
  # Who may reach the admin port, which has /metrics. Empty is nobody; port-forward still works.
  adminFrom: []
  # Who may reach NATS, besides the pods of this release.
  natsFrom: []

otlp:
  # Where to send traces, such as http://collector.monitoring.svc:4318.
  endpoint: ""
  sampleRatio: 0.001

# The first two need the Prometheus Operator. Their labels are what your Prometheus selects by.
serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}
  # Needed with admin.tlsSecret, such as { serverName: NAME, ca: { secret: { name: S, key: ca.crt } } }.
  tlsConfig: {}
  # A Secret whose key `token` is a viewer's. Edges ask for it once a tenant has an operator.
  tokenSecret: ""

alerts:
  enabled: false
  labels: {}
  # Where your team can read that page of the manual. Each alert links to its own entry in it.
  runbookUrl: docs/runbook.md

# A ConfigMap for Grafana's sidecar to find.
dashboard:
  enabled: false
  labels:
    grafana_dashboard: "1"

test:
  # The topic of `helm test`. Access rules must let auth.user read and write it.
  topic: dunlin/helm-test
