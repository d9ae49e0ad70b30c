# A cluster to try things on: `docker compose up --build`. Anyone on this machine may connect.
name: dunlin

x-dunlin: &dunlin # The matcher builds it, once for all.
  image: dunlin:0.2.0
  pull_policy: never
  depends_on: [nats]
  restart: unless-stopped
  read_only: true
  stop_grace_period: 30s
  environment:
    DUNLIN_NATS_URL: nats://nats:4222
    DUNLIN_ALLOW_ANONYMOUS: "true"
    # Unless you set one, the console and the admin API are off.
    DUNLIN_ADMIN_TOKEN: ${DUNLIN_ADMIN_TOKEN:-}
    OTEL_EXPORTER_OTLP_ENDPOINT: http://jaeger:4318
    OTEL_TRACES_SAMPLER: always_on

services:
  edge-1:
    <<: *dunlin
    command: [edge]
    ports: ["127.0.0.1:1883:1883", "127.0.0.1:8080:8080", "127.0.0.1:9080:9080"]

  edge-2:
    <<: *dunlin
    command: [edge]
    ports: ["127.0.0.1:1884:1883", "127.0.0.1:8081:8080", "127.0.0.1:9081:9080"]

  matcher:
    <<: *dunlin
    build: .
    command: [matcher]

  nats:
    image: nats:2.15.1-alpine
    command: [nats-server, --config, /etc/nats/nats.conf]
    restart: unless-stopped
    volumes:
      - ./deploy/compose/nats.conf:/etc/nats/nats.conf:ro
      - store:/data

  jaeger:
    image: jaegertracing/jaeger:2.15.0
    ports: ["127.0.0.1:16686:16686"]

volumes:
  store:
