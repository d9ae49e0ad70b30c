import { once } from "node:events";
import { type AddressInfo, createServer, type Socket } from "node:net";
import { createServer as createTlsServer, type TlsOptions } from "node:tls";
import { Aedes } from "aedes";
import { describe, expect } from "vitest";
import { createAuthority } from "../access/pki.ts";
import { END, numbered, padded, texts } from "../support/messages.ts";
import { LOOPBACK } from "../support/ports.ts";
import { until } from "../support/until.ts";
import { envelope, kindsOf, test as base } from "./far-side.ts";
import { expectAllInOrder } from "./traffic.ts";

/** Where the protocol level is, in a CONNECT of under 128 bytes. */
const LEVEL_AT = 8;

interface BrokerOptions {
  /** Aedes accepts a bridge's protocol level, and ignores it. Many brokers hang up on it. */
  readonly hangsUpOnOtherLevels?: boolean;
  readonly tls?: TlsOptions;
}

const test = base.extend<{
  /** A broker that speaks only MQTT 3.1.1. */
  startAedes: (options?: BrokerOptions) => Promise<{ aedes: Aedes; port: number; url: string }>;
}>({
  startAedes: ({ defer }, use) =>
    use(async ({ hangsUpOnOtherLevels, tls } = {}) => {
      const aedes = await Aedes.createBroker();
      const accept = async (socket: Socket) => {
        socket.on("error", () => {});
        await once(socket, "readable").catch(() => {});
        const start: Buffer | null = socket.read();
        if (!start || (hangsUpOnOtherLevels && start[LEVEL_AT] !== 4)) return socket.destroy();
        socket.unshift(start);
        aedes.handle(socket.setNoDelay());
      };
      const server = tls ? createTlsServer(tls, accept) : createServer(accept);
      await once(server.listen(0, LOOPBACK), "listening");
      defer(() => new Promise<void>((resolve) => aedes.close(() => resolve(void server.close()))));
      const { port } = server.address() as AddressInfo;
      return { aedes, port, url: `mqtt${tls ? "s" : ""}://${LOOPBACK}:${port}` };
    }),
});

const bridge = ({ url }: { url: string }, keys = {}) => ({
  type: "mqtt",
  url,
  out: "site/#",
  in: "site/#",
  ...keys,
});

describe.for([false, true])("a broker with no No Local (hangs up: %s)", (hangsUpOnOtherLevels) => {
  test("sends nothing back, and loses no look-alike", async ({ startAedes, openFar, connect }) => {
    const broker = await startAedes({ hangsUpOnOtherLevels });
    const device = await connect(broker, { version: 4 });
    await device.subscribe("far/#");
    const side = openFar(bridge(broker, { prefix: "far", "strip-prefix": "site" }));

    await side.deliver(["on", "on", END].map((text) => envelope("site/lamp", text)));
    expect(texts(await device.receiveUntil(END))).toEqual(["on", "on"]);
    for (const text of ["on", END]) await device.publish("far/lamp", text);
    await side.receives(END);
    expect(side.texts()).toEqual(["on", END]);
    expect(side.arrivals[0].topic).toBe("site/lamp");
  });
});

test("the far session keeps all that we have not published", async ({
  startAedes,
  openFar,
  connect,
}) => {
  const broker = await startAedes();
  const device = await connect(broker, { version: 4 });
  const publish = async (payloads: string[]) => {
    for (const payload of payloads) await device.publish("site/a", payload);
  };
  const first = openFar(bridge(broker));
  await first.reaches("connected");
  await publish(numbered(5));
  await first.receives("4");
  first.isStuck = true;
  await publish(numbered(5, 5));
  await first.receives("9");
  await first.far.close();
  await publish(numbered(5, 10));

  const second = openFar(bridge(broker));
  await second.receives("14");
  expect(second.texts()).toEqual(numbered(10, 5));
});

test("a bridge that cannot publish holds a bounded amount, and still sends", async ({
  startAedes,
  openFar,
  connect,
}) => {
  const broker = await startAedes();
  const device = await connect(broker, { version: 4 });
  const side = openFar(bridge(broker, { out: "out" }));
  await side.reaches("connected");
  Object.assign(side, { isStuck: true, timerMsMax: 300 });
  const publishing = device.publishAll("site/a", padded(numbered(24), 2 ** 20));
  await until("16 MiB to wait", () => side.arrivals.length >= 16);

  expect(kindsOf(await side.far.send([envelope("out", "x")]))).toEqual(["taken"]);
  await publishing;
  expect(side.arrivals).toHaveLength(16);
  side.unstick();
  await expectAllInOrder(() => side.texts().map((text) => text.trim()), 24);
});

test("a message on which the broker hangs up is refused", async ({
  startAedes,
  openFar,
  connect,
}) => {
  const broker = await startAedes();
  broker.aedes.authorizePublish = (_, { topic }, done) =>
    done(topic === "site/bad" ? new Error("forbidden") : null);
  const device = await connect(broker, { version: 4 });
  await device.subscribe("site/#");
  const side = openFar(bridge(broker, { in: [], "mqtt-version": "3.1.1" }));
  const levels = ["a", "bad", "b", END];
  expect(await side.deliver(levels.map((level) => envelope(`site/${level}`, level)))).toEqual([
    "taken",
    "refused",
    "taken",
    "taken",
  ]);
  expect(new Set(texts(await device.receiveUntil(END)))).toEqual(new Set(["a", "b"]));
});

test("retained values that cross end the same on both sides", async ({
  startAedes,
  openFar,
  connect,
}) => {
  const broker = await startAedes();
  const ours = envelope("site/mode", "ours", { retain: true, timeMs: Date.now() - 1 });
  const device = await connect(broker, { version: 4 });
  await device.publish("site/mode", "theirs", { retain: true });

  const side = openFar(bridge(broker));
  await side.deliver([ours]);
  await side.receives("ours");
  expect(side.texts()).toEqual(["theirs", "ours"]);
  expect(side.arrivals.map(({ retain }) => retain)).toEqual([true, true]);
  await device.subscribe("site/mode");
  expect(await device.receive()).toMatchObject({ text: "ours", retain: true });
});

test("says what the broker refuses, over TLS with a certificate", async ({
  startAedes,
  openFar,
}) => {
  const authority = await createAuthority("bridges");
  const files = { ca: authority.cert, ...(await authority.issue("both")) };
  const broker = await startAedes({ tls: { ...files, requestCert: true } });
  broker.aedes.authenticate = (_, name, password, done) =>
    done(null, `${name}:${password}` === "u:p");
  broker.aedes.authorizeSubscribe = (_, __, done) => done(null, null);
  const good = {
    "tls-ca": "ca",
    "tls-cert": "cert",
    "tls-key": "key",
    username: "u",
    password: "p",
  };

  for (const [change, state, cause] of [
    [{ "tls-ca": undefined }, "down", /certificate/],
    [{ "tls-cert": undefined, "tls-key": undefined }, "down", /certificate required/],
    [{ password: "wrong" }, "down", /refused the connection: not_authorized/],
    [{ "mqtt-version": 5 }, "down", /unsupported_protocol_version/],
    [{}, "waiting", /refuses a subscription to site\/#/],
  ] as const) {
    const { far } = openFar(bridge(broker, { ...good, ...change }), files);
    const outcomes = await far.send([envelope("site/a", "x")]);
    expect(far.status).toMatchObject({
      state,
      lastError: { message: expect.stringMatching(cause) },
    });
    expect(kindsOf(outcomes)).toEqual([state === "down" ? "retry" : "taken"]);
    await far.close();
  }
});
