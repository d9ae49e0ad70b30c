import type { RequestOptions } from "node:https";
import { expect } from "vitest";
import { SHORT_LEASE } from "../support/cluster.ts";
import { sharingCluster } from "../support/fixtures.ts";
import { END } from "../support/messages.ts";
import { as, basic, passwordFile, post } from "./helpers.ts";
import { Mount } from "./mount.ts";

const mount = new Mount({
  passwords: await passwordFile("alice"),
  acl: "pattern #\npattern deny vault/#\npattern $SYS/#",
});
const test = sharingCluster({
  flags: {
    ...SHORT_LEASE,
    "allow-anonymous": "true",
    "allowed-origins": "https://app.example",
    "max-packet-size": "64KiB",
    "password-file": mount.path("passwords"),
    "acl-file": mount.path("acl"),
  },
});

test("AWS's query and headers become the message's properties", async ({ connect, e1, e2, ns }) => {
  const payload = Buffer.of(0, 0xff, 13, 10);
  const query = "qos=1&retain=true&contentType=a%2Fb&responseTopic=r&messageExpiry=600";
  const headers = {
    "x-amz-mqtt5-user-properties": btoa('[{"a":"1"},{"a":"2"}]'),
    "x-amz-mqtt5-correlation-data": btoa("id"),
    "x-amz-mqtt5-payload-format-indicator": "UNSPECIFIED_BYTES",
  };

  const answer = await post(e1, `/topics/${ns}%2FHall%20Lamp/..//%C3%A9?${query}`, payload, {
    headers,
    ...basic("alice"),
  });

  expect(answer).toMatchObject({
    status: 200,
    body: { message: "OK", traceId: expect.any(String) },
  });
  const reader = await connect(e2);
  await reader.subscribe(`${ns}/#`);
  const message = await reader.receive();
  expect(message).toMatchObject({ topic: `${ns}/Hall Lamp/..//é`, payload, qos: 1, retain: true });
  expect(message.properties).toMatchObject({
    contentType: "a/b",
    responseTopic: "r",
    correlationData: Buffer.from("id"),
    userProperties: { a: ["1", "2"] },
    payloadFormatIndicator: false,
    messageExpiryInterval: expect.any(Number),
  });
});

const big = "x".repeat(4 * 1024 * 1024);
const header = (name: string, value: string) => ({ headers: { [name]: value } });

// Origin and Host are only headers: every request here goes to the edge on loopback.
const refusals: [path: string, status: number, reason: string, RequestOptions?, body?: string][] = [
  ["/topics/a/+", 400, "bad-request"],
  ["/topics/a/%23", 400, "bad-request"],
  ["/topics/", 400, "bad-request"],
  ["/topics/a%ff", 400, "bad-request"],
  ["/topics/a%0a", 400, "bad-request"],
  [`/topics/${"a/".repeat(200)}`, 400, "bad-request"],
  ["/topics/$SYS/a", 400, "reserved"],
  ["/topics/a?qos=2", 400, "bad-request"],
  ["/topics/a?QoS=1", 400, "bad-request"],
  ["/topics/a?responseTopic=%23", 400, "bad-request"],
  ["/topics/a?messageExpiry=99999999999", 400, "bad-request"],
  ["/topics/a", 400, "bad-request", header("x-amz-mqtt5-user-properties", btoa('{"a":1}'))],
  ["/topics/a", 401, "unauthenticated", { auth: "alice:wrong" }],
  ["/topics/a", 401, "unauthenticated", header("authorization", "Bearer abc")],
  ["/topics/vault/a", 403, "forbidden"],
  ["/topics/a", 403, "forbidden", header("origin", "https://other.example")],
  ["/topics/a", 403, "forbidden", header("host", "other.example")],
  ["/other", 404, "not-found"],
  ["/topics/a", 405, "method-not-allowed", { method: "PUT" }],
  ["/topics/a", 413, "too-large", {}, big],
  ["/topics/a", 413, "too-large", header("transfer-encoding", "chunked"), big],
];

test("each refusal has its status and a JSON reason, and publishes nothing", async ({
  connect,
  e1,
}) => {
  const reader = await connect(e1);
  await reader.subscribe(["a/#", "$SYS/a"]);

  for (const [path, status, reason, options, body = "x"] of refusals) {
    expect(await post(e1, path, body, options), `${path} ${JSON.stringify(options)}`).toMatchObject(
      {
        status,
        body: { reason, message: expect.any(String) },
      },
    );
  }
  await post(e1, "/topics/a", END);

  expect(await reader.receiveUntil(END)).toEqual([]);
});

test("a denial is logged with its user, topic and rule", async ({ e1 }) => {
  await post(e1, "/topics/vault/b", "x", basic("alice"));

  const { fields } = await e1.logged({ status: 403, user: "alice", topic: "vault/b" });
  expect(fields.rule).toContain("deny vault/#");
});

test("a foreign page may publish with a password, but not anonymously", async ({ e1 }) => {
  const status = async (options: RequestOptions) =>
    (await post(e1, "/topics/page", "x", { ...header("origin", "file://"), ...options })).status;

  expect(await status(basic("alice"))).toBe(200);
  expect(await status({ auth: ":" })).toBe(403);
});

test("a listed page passes its browser's preflight; a foreign one's WebSocket needs a password", async ({
  connect,
  e1,
}) => {
  const origin = "https://app.example";
  const headers = { origin, "access-control-request-headers": "authorization" };

  expect((await post(e1, "/topics/a", "", { method: "OPTIONS", headers })).headers).toMatchObject({
    "access-control-allow-origin": origin,
    "access-control-allow-headers": "authorization",
  });
  for (const page of [header("host", "other.example"), { origin: "file://" }]) {
    await expect(connect(e1, { transport: "ws", ...page })).rejects.toThrow(/refused with 0x87/);
    await connect(e1, { transport: "ws", ...page, ...as("alice") });
  }
});

// Last, since the cluster then waits out the dead edge's lease.
test("P2 200 means kept, even if the edge dies at once", async ({ connect, e1, e2, ns }) => {
  const session = { clientId: ns, persistent: true };
  const sleeper = await connect(e2, session);
  await sleeper.subscribe(ns);
  await sleeper.disconnect();

  await post(e1, `/topics/${ns}?qos=1`, "kept");
  await e1.kill();

  expect((await (await connect(e2, session)).receive()).text).toBe("kept");
});
