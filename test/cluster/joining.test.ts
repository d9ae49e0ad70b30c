import { expect } from "vitest";
import { SHORT_LEASE } from "../support/cluster.ts";
import { test } from "../support/fixtures.ts";
import { VERSIONS } from "../support/messages.ts";
import { until } from "../support/until.ts";

const TRANSPORTS = ["tcp", "ws"] as const;

test("a client of an edge that cannot join gets 'server unavailable', or waits and is served", async ({
  open,
  startCluster,
}) => {
  const cluster = await startCluster({ edges: 0 });
  const edge = await cluster.launch("edge", { proxied: true });
  edge.link.stall();
  await edge.listening();
  await edge.until("its ports", () =>
    edge.linesLike({ msg: "listening" }).some(({ fields }) => "httpPort" in fields),
  );
  await edge.listening();

  const codes = TRANSPORTS.flatMap((transport) =>
    VERSIONS.map(async (version) => (await open(edge, { transport, version })).tryConnect()),
  );
  const unavailable = VERSIONS.map((version) => (version === 5 ? 0x88 : 3));
  expect(await Promise.all(codes)).toEqual([...unavailable, ...unavailable]);

  // As devices do, each tries again until it is let in. A socket that is only closed fails the test.
  const keepTrying = async (transport: "tcp" | "ws") => {
    for (;;) {
      const client = await open(edge, { transport });
      const code = await client.tryConnect();
      if (code === 0) return client.publish("a", "b");
      expect(code).toBe(0x88);
    }
  };
  const published = Promise.all(TRANSPORTS.map(keepTrying));
  edge.link.heal();
  for (const code of await published) expect(code).toBeLessThan(0x80);
});

test("so does one that is waiting when its edge learns that it was taken for dead", async ({
  connect,
  open,
  startCluster,
}) => {
  const { edges } = await startCluster({ flags: SHORT_LEASE, proxied: true });
  const [e1, e2] = [edges[0]!, edges[1]!];
  const { clientId } = await connect(e1);
  e1.link.stall();
  await until("the lease to run out", async () => (await e1.status("/readyz")) !== 200);
  const code = (await open(e1)).tryConnect();
  // This takeover succeeds only when e1 has been marked dead.
  await connect(e2, { clientId });

  e1.link.heal();

  expect(await code).toBe(0x88);
});
