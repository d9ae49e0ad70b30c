# The dashboard, three panels to a row. Each query's key is its legend.

- title: Connections
  unit: short
  queries:
    "{{pod}}": dunlin_connections{EDGES}
- title: Messages
  unit: ops
  queries:
    received: sum(rate(dunlin_messages_received_total{EDGES}[$__rate_interval]))
    sent: sum(rate(dunlin_messages_sent_total{EDGES}[$__rate_interval]))
    with no subscriber: sum(rate(dunlin_messages_without_subscriber_total{EDGES}[$__rate_interval]))
- title: Traffic
  unit: Bps
  queries:
    received: sum(rate(dunlin_received_bytes_total{EDGES}[$__rate_interval]))
    sent: sum(rate(dunlin_sent_bytes_total{EDGES}[$__rate_interval]))

- title: Time to publish
  unit: s
  queries:
    median: histogram_quantile(0.5, sum by (le) (rate(dunlin_publish_duration_seconds_bucket{EDGES}[$__rate_interval])))
    99th percentile: histogram_quantile(0.99, sum by (le) (rate(dunlin_publish_duration_seconds_bucket{EDGES}[$__rate_interval])))
- title: Drops and refusals
  unit: ops
  queries:
    "dropped: {{reason}}": sum by (reason) (rate(dunlin_messages_dropped_total{EDGES,reason!~"ROUTINE_DROPS"}[$__rate_interval]))
    "refused: {{reason}}": sum by (reason) (rate(dunlin_messages_refused_total{EDGES}[$__rate_interval]))
- title: Connects and disconnects
  unit: ops
  queries:
    connects: sum(rate(dunlin_connects_total{EDGES}[$__rate_interval]))
    "{{reason}}": sum by (reason) (rate(dunlin_disconnects_total{EDGES}[$__rate_interval]))

- title: Queued for slow clients
  unit: bytes
  queries:
    "{{pod}}": dunlin_queued_bytes{EDGES}
- title: Stored
  unit: bytes
  queries:
    "all, with garbage": max(dunlin_store_bytes{MATCHERS})
    inboxes: max(dunlin_inbox_bytes{MATCHERS})
    "largest inbox: {{holder}}": max by (holder) (dunlin_backlog_largest_bytes{MATCHERS})
    retained: max(dunlin_retained_bytes{MATCHERS})
- title: Route cache
  unit: ops
  queries:
    hits: sum(rate(dunlin_route_cache_hits_total{EDGES}[$__rate_interval]))
    misses: sum(rate(dunlin_route_cache_misses_total{EDGES}[$__rate_interval]))

- title: Cores in use
  unit: short
  queries:
    "{{pod}}": rate(dunlin_process_cpu_seconds_total{PODS}[$__rate_interval])
- title: Resident memory
  unit: bytes
  queries:
    "{{pod}}": dunlin_process_resident_memory_bytes{PODS}
- title: Event loop delay, 99th percentile
  unit: s
  queries:
    "{{pod}}": histogram_quantile(0.99, rate(dunlin_event_loop_delay_seconds_bucket{PODS}[$__rate_interval]))

# Apart from the other drops, which these would dwarf.
- title: Drops by rule, expiry or a session's end
  unit: ops
  queries:
    "{{reason}}": sum by (reason) (rate(dunlin_messages_dropped_total{EDGES,reason=~"ROUTINE_DROPS"}[$__rate_interval]))
