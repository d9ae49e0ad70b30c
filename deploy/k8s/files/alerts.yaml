# The words in capitals are filled in by templates/monitoring/_queries.tpl.
# Each alert needs an entry in docs/runbook.md, to which templates/monitoring/alerts.yaml links it.

- alert: DunlinHasNoEdge
  # A process serves its role's metrics only while it is a member of the cluster.
  expr: absent(dunlin_connections{EDGES})
  for: 2m
  labels: { severity: critical }
  annotations:
    summary: No edge is in the cluster, so no client can connect.

- alert: DunlinShardsMissing
  expr: sum by (namespace, job) (dunlin_shards{MATCHERS}) < 256 or absent(dunlin_shards{MATCHERS})
  for: 2m
  labels: { severity: critical }
  annotations:
    summary: Some shards have no matcher, so new topics and subscriptions wait. With no matcher at all, so do connects and stored messages.

- alert: DunlinStoreFull
  expr: max by (namespace, job) (dunlin_store_full{EDGES}) == 1
  for: 1m
  labels: { severity: critical }
  annotations:
    summary: The store is full, so messages that need it are refused.

- alert: DunlinDiskFull
  expr: max by (namespace, job) (dunlin_disk_full{MATCHERS}) == 1
  for: 1m
  labels: { severity: critical }
  annotations:
    summary: NATS refuses writes, since its disk or one of its own limits is full. A matcher's /healthz has its words.

- alert: DunlinStoreLost
  expr: max by (namespace, job) (increase(dunlin_store_losses_total{PODS}[1h])) > 0
  labels: { severity: critical }
  annotations:
    summary: NATS has lost stored data, and Dunlin serves without it. Restore a backup if you need what was there.

- alert: DunlinStoreDamaged
  expr: max by (namespace, job) (dunlin_damaged_partitions{MATCHERS}) > 0
  labels: { severity: critical }
  annotations:
    summary: Something that is stored cannot be read. Run dunlin store check to see what it affects.

- alert: DunlinStoreNearlyFull
  expr: max by (namespace, job) (dunlin_store_fullness_ratio{MATCHERS}) > 0.8
  for: 10m
  labels: { severity: warning }
  annotations:
    summary: The store is over four fifths full, so inboxes get little room. dunlin status shows what holds it.

- alert: DunlinTenantNearlyFull
  expr: max by (namespace, job) (dunlin_tenant_fullness_ratio{MATCHERS}) > 0.8
  for: 10m
  labels: { severity: warning }
  annotations:
    summary: A tenant has used four fifths of its max-stored-bytes. dunlin status lists the largest tenants.

- alert: DunlinMatcherMemoryNearLimit
  expr: dunlin_journal_memory_bytes{MATCHERS} / dunlin_journal_memory_limit_bytes{MATCHERS} > 0.8
  for: 5m
  labels: { severity: warning }
  annotations:
    summary: "{{ $labels.pod }} is near max-matcher-memory, past which it refuses what needs more. Add matchers or memory."

- alert: DunlinDropsMessages
  # A reason's series begins with its first drop, which increase() alone would miss.
  expr: >-
    sum by (namespace, job, reason) (
    increase(dunlin_messages_dropped_total{EDGES,reason!~"ROUTINE_DROPS"}[10m]) > 0
    or (dunlin_messages_dropped_total{EDGES,reason!~"ROUTINE_DROPS"}
    unless dunlin_messages_dropped_total{EDGES} offset 10m))
  labels: { severity: warning }
  annotations:
    summary: "Messages were dropped: {{ $labels.reason }}. The edges' logs name the clients."

- alert: DunlinReloadFailed
  expr: max by (namespace, job, setting) (dunlin_reload_failed{EDGES}) == 1
  for: 2m
  labels: { severity: warning }
  annotations:
    summary: "Edges cannot reload {{ $labels.setting }}, and keep its last good version. dunlin status says why."

- alert: DunlinConnectorBehind
  # Edges measure the backlog, so this fires also when no connector pod runs.
  expr: max by (namespace, job, connector) (dunlin_connector_backlog_age_seconds{EDGES}) > 300
  for: 2m
  labels: { severity: warning }
  annotations:
    summary: "Messages have waited over five minutes for the connector {{ $labels.connector }}. dunlin connectors says why."

- alert: DunlinConnectorDown
  expr: max by (namespace, job, connector) (dunlin_connector_up{EDGES}) == 0
  for: 10m
  labels: { severity: warning }
  annotations:
    summary: "The connector {{ $labels.connector }} is not connected. dunlin connectors says why."

- alert: DunlinConnectorSetsAside
  expr: max by (namespace, job, connector) (dunlin_connector_set_aside_messages{EDGES}) > 0
  labels: { severity: warning }
  annotations:
    summary: "The far side of {{ $labels.connector }} has refused messages. Retry or discard them with dunlin connectors."

- alert: DunlinConnectorReloadFailed
  expr: max by (namespace, job) (dunlin_connectors_reload_failed{CONNECTORS}) == 1
  for: 2m
  labels: { severity: warning }
  annotations:
    summary: Connector pods cannot reload their files, and keep the last good version. dunlin status says why.

- alert: DunlinCertificateExpiring
  expr: >-
    min by (namespace, job, setting)
    (dunlin_tls_expiry_timestamp_seconds{EDGES,setting!="tls-client-crl"}) - time() < 14 * 86400
  labels: { severity: warning }
  annotations:
    summary: "A certificate in {{ $labels.setting }} expires within 14 days, or has expired. Renew it."

- alert: DunlinRevocationListExpiring
  # A list may last hours or months, so no fixed notice suits all. This fires in the last eighth of
  # the most time that a list had left in the past week, which a timely renewal never reaches.
  expr: >-
    min by (namespace, job)
    (dunlin_tls_expiry_timestamp_seconds{EDGES,setting="tls-client-crl"}) - time()
    < max_over_time((min by (namespace, job)
    (dunlin_tls_expiry_timestamp_seconds{EDGES,setting="tls-client-crl"}) - time())[7d:5m]) / 8
  labels: { severity: critical }
  annotations:
    summary: A list in tls-client-crl is about to expire, or has. Its authority's clients are then refused.

- alert: DunlinPublishesSlow
  expr: >-
    histogram_quantile(0.99, sum by (namespace, job, le)
    (rate(dunlin_publish_duration_seconds_bucket{EDGES}[5m]))) > 1
  for: 10m
  labels: { severity: warning }
  annotations:
    summary: One publish in a hundred takes over a second. Look at NATS and its disks.

- alert: DunlinNearConnectionLimit
  expr: dunlin_connections{EDGES} > 0.9 * MAX_CONNECTIONS
  for: 10m
  labels: { severity: warning }
  annotations:
    summary: "{{ $labels.pod }} is near max-connections. Add edges, then run dunlin rebalance."

- alert: DunlinEventLoopLate
  expr: >-
    histogram_quantile(0.99, rate(dunlin_event_loop_delay_seconds_bucket{PODS}[5m])) > 0.25
  for: 10m
  labels: { severity: warning }
  annotations:
    summary: "{{ $labels.pod }} has more work than CPU."

- alert: DunlinHeapNearLimit
  expr: dunlin_process_heap_used_bytes{PODS} / dunlin_process_heap_limit_bytes{PODS} > 0.85
  for: 10m
  labels: { severity: warning }
  annotations:
    summary: "{{ $labels.pod }} is running out of heap. Raise its memory limit."
