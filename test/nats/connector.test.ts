// TEST_NATS_VERSION=2.15 picks a newer server, whose replicated consumers deliver only after a quorum.
import { jetstreamManager } from "@nats-io/jetstream";
import { connect } from "@nats-io/transport-node";
import { expect } from "vitest";
import { envelope, test } from "../connectors/far-side.ts";
import { numbered } from "../support/messages.ts";
import { natsBinary } from "../support/nats-source.ts";
import { natsUrl } from "../support/nats.ts";
import { until } from "../support/until.ts";
import { startNatsCluster } from "./three-servers.ts";

test("connectors fill and read a stream with three replicas, with no repeat", async ({
  openFar,
  defer,
}) => {
  const binary = await natsBinary(process.env.TEST_NATS_VERSION);
  const servers = await startNatsCluster({ binary }, {});
  for (const server of servers) defer(() => server.close());
  const urls = servers.map(natsUrl);
  const client = await connect({ servers: urls });
  defer(() => client.close());
  const { streams } = await jetstreamManager(client, { checkAPI: false });
  await until("the stream", () =>
    streams.add({ name: "iot", subjects: ["iot.>"], num_replicas: 3 }).catch(() => false),
  );

  const keys = { type: "nats", url: urls.join(), prefix: "iot" };
  const reader = openFar({ ...keys, in: "#", origin: "far" });
  const devices = numbered(30);
  await openFar({ ...keys, out: "#" }).deliver(
    numbered(200).flatMap((n) => devices.map((clientId) => envelope(clientId, n, { clientId }))),
  );
  await until("all to come in", () => reader.arrivals.length >= 6000);
  for (const device of devices) {
    const own = reader.arrivals.filter(({ topic }) => topic === device);
    expect(own.map(({ payload }) => payload.toString())).toEqual(numbered(200));
  }
});
