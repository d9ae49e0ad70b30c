import { headers, type Msg } from "@nats-io/transport-node";
import { afterAll, beforeAll, describe, expect } from "vitest";
import { createAuthority } from "../access/pki.ts";
import { END, numbered, padded } from "../support/messages.ts";
import { TcpProxy } from "../support/proxy.ts";
import { natsUrl } from "../support/nats.ts";
import { until } from "../support/until.ts";
import { envelope, kindsOf, test, writeFiles } from "./far-side.ts";
import { startUserNats, type UserNats } from "./user-nats.ts";

let nats: UserNats;
beforeAll(async () => void (nats = await startUserNats({ maxPayloadBytes: 2 ** 17 })));
afterAll(() => nats.close());

const under = (prefix: string, keys: object) => ({ type: "nats", url: nats.url, prefix, ...keys });
const stored = async (stream: string) => (await nats.read(stream)).map((each) => each.string());
const unacknowledged = async (ns: string) =>
  (await nats.manager.consumers.info(ns, `dunlin-${ns}`)).num_ack_pending;

function listen(subject: string) {
  const heard: Msg[] = [];
  nats.client.subscribe(subject, { callback: (_, message) => void heard.push(message) });
  return nats.client.flush().then(() => heard);
}

describe("out to JetStream", () => {
  test("stores a repeat once, with headers that a client cannot forge", async ({ openFar, ns }) => {
    await nats.addStream(ns);
    const message = envelope("a b/ü", "x", {
      clientId: " c\r\nNats-Rollup: all",
      user: "ann",
      timeMs: 0,
      properties: {
        userProperties: [
          ["Mqtt-User", "root=1"],
          ["Nats-Msg-Id", ""],
        ],
      },
    });
    const { far } = openFar(under(ns, { out: "#" }));
    expect(kindsOf(await far.send([message, message]))).toEqual(["taken", "taken"]);

    const all = await nats.read(ns);
    expect(all.map(({ subject }) => subject)).toEqual([`${ns}.a/20b.ü`]);
    expect(Object.fromEntries(all[0].headers!)).toEqual({
      "Nats-Msg-Id": [message.id],
      "Mqtt-Topic": ["a%20b/%C3%BC"],
      "Mqtt-Client-Id": ["%20c%0D%0ANats%2DRollup%3A%20all"],
      "Mqtt-User": ["ann"],
      "Mqtt-Tenant": ["default"],
      "Mqtt-Time": ["1970-01-01T00:00:00.000Z"],
      "Mqtt-Qos": ["1"],
      "Mqtt-Origin": ["dunlin"],
      "Mqtt-User-Property": ["Mqtt-User=root%3D1", "Nats%2DMsg-Id="],
    });
  });

  test("says that there is no stream, and waits for one", async ({ openFar, ns }) => {
    const heard = await listen(`${ns}.>`);
    const side = openFar(under(ns, { out: "a/+", in: "b" }));
    const message = envelope("a/1", "out");
    expect(kindsOf(await side.far.send([message]))).toEqual(["retry"]);
    expect(side.far.status).toMatchObject({
      state: "waiting",
      lastError: { message: `no stream covers ${ns}.a.*, ${ns}.b yet` },
    });

    await nats.addStream(ns);
    await nats.js.publish(`${ns}.b`, "in");
    await side.deliver([message]);
    await side.receives("in");
    await side.reaches("connected");
    expect(heard.map((each) => each.string())).toEqual(["in", "out"]);
  });

  test("refuses only what can never be stored", async ({ openFar, ns }) => {
    await nats.addStream(ns, { subjects: [`${ns}.a.>`], max_msg_size: 1000 });
    const outcomes = await openFar(under(ns, { out: "a/#" })).far.send([
      envelope("a/1", Buffer.alloc(2000)),
      envelope("a/1", Buffer.alloc(2 ** 18)),
      envelope("a", "outside the stream"),
      envelope("a/1", "good"),
    ]);
    expect(kindsOf(outcomes)).toEqual(["refused", "refused", "refused", "taken"]);
  });

  test("lets nothing overtake a message that a full stream turns away", async ({ openFar, ns }) => {
    await nats.addStream(ns, { max_bytes: 3000, discard: "new" });
    const side = openFar(under(ns, { out: "#" }));
    const payloads = ["a".repeat(1500), "b".repeat(1500), "small"];
    const messages = payloads.map((each) => envelope("a", each));
    expect(kindsOf(await side.far.send(messages))).toEqual(["taken", "retry", "retry"]);
    expect(side.far.status.lastError?.message).toMatch(/maximum bytes exceeded/);

    await nats.manager.streams.update(ns, { max_bytes: -1 });
    await side.deliver(messages.slice(1));
    expect(await stored(ns)).toEqual(payloads);
    expect(side.far.status.state).toBe("connected");
  });

  test("stores each once and in order though connections break", async ({ openFar, defer, ns }) => {
    await nats.addStream(ns);
    const proxy = await TcpProxy.start(nats.server);
    defer(() => proxy.close());
    proxy.onceSent("\r\n\r\n50\r\n", () => {
      proxy.cut();
      proxy.heal();
    });
    const side = openFar(under(ns, { out: "#", url: natsUrl(proxy) }));
    const devices = ["a", "b", "c"];
    await side.deliver(
      devices.flatMap((clientId) => numbered(300).map((n) => envelope(clientId, n, { clientId }))),
    );
    expect(side.far.status.lastError).toBeDefined();
    const all = await nats.read(ns);
    for (const device of devices) {
      const own = all.filter(({ subject }) => subject === `${ns}.${device}`);
      expect(own.map((each) => each.string())).toEqual(numbered(300));
    }
  });
});

describe("in from JetStream", () => {
  test("gives another cluster the same messages, and this one no echo", async ({ openFar, ns }) => {
    await nats.addStream(ns);
    const keys = { out: "#", in: ["a/#", "+/b"], tenant: "*" };
    const [ours, theirs] = [
      openFar(under(ns, keys)),
      openFar(under(ns, { ...keys, origin: "far" })),
    ];
    const properties = {
      payloadFormatIndicator: 1,
      contentType: " text/plain ",
      responseTopic: "r/1",
      correlationData: Buffer.from([255, 254, 0]),
      userProperties: [
        ["k", "1"],
        ["ü=", "a\nb"],
        ["k", ""],
      ],
    } as const;
    const sent = [
      envelope("a/b", "x", { tenant: "acme.eu", qos: 2, retain: true, properties }),
      envelope(`a/${"long ".repeat(2000)}/b`, "x"),
      envelope("a", "x", { traceparent: `00-${"a".repeat(32)}-${"b".repeat(16)}-01` }),
      envelope("./b", "x"),
    ];
    await ours.deliver([...sent, envelope("other/c", "not asked for")]);
    const own = headers();
    own.set("Job", "7");
    await nats.js.publish(`${ns}.default.a.b/c`, "no topic");
    await nats.js.publish(`${ns}.default.a.1`, END, { headers: own });

    await Promise.all([ours.receives(END), theirs.receives(END)]);
    expect(ours.arrivals).toMatchObject([
      { topic: "a/1", qos: 1, retain: false, properties: { userProperties: [["Job", "7"]] } },
    ]);
    expect(ours.discarded).toEqual(["no topic has its subject"]);
    expect(theirs.arrivals.slice(0, -1)).toMatchObject(
      sent.map(({ tenant, topic, qos, retain, properties, traceparent }) => {
        return { tenant, topic, qos, retain, properties, traceparent };
      }),
    );
  });

  test.for(["limits", "workqueue"] as const)(
    "from a %s stream, acknowledges only what is published, and resumes in order",
    async (retention, { openFar, ns }) => {
      await nats.addStream(ns, { retention });
      const publish = (texts: string[]) =>
        Promise.all(texts.map((text, at) => nats.js.publish(`${ns}.${"ab"[at % 2]}.1`, text)));
      const keys = under(ns, { in: ["a/+", "b/+"] });
      const first = openFar(keys);
      await publish(numbered(10));
      await first.receives("9");
      await until("acknowledgements", async () => (await unacknowledged(ns)) === 0);
      first.isStuck = true;
      await publish(numbered(10, 10));
      await first.receives("19");
      await first.far.close();
      expect(await unacknowledged(ns)).toBe(10);

      await publish(numbered(10, 20));
      const second = openFar(keys);
      await second.receives("29");
      expect(second.texts()).toEqual(numbered(20, 10));
    },
  );

  test("reads a backlog of many fetches, and a stream that is made anew", async ({
    openFar,
    ns,
  }) => {
    await nats.addStream(ns);
    const payloads = [...padded(numbered(100), 100_000), ...numbered(2400, 100)];
    await Promise.all(payloads.map((each) => nats.js.publish(`${ns}.a`, each)));
    const side = openFar(under(ns, { in: "a" }));
    await side.receives("2499");
    expect(side.far.status.lastError).toBeUndefined();

    await nats.manager.streams.delete(ns);
    await nats.addStream(ns);
    await nats.js.publish(`${ns}.a`, "2500");
    await side.receives("2500");
    expect(side.texts().map((text) => text.trim())).toEqual(numbered(2501));
  });

  test("can skip a stream's past, and follows a change of filters", async ({ openFar, ns }) => {
    await nats.addStream(ns, { subjects: [`${ns}.*.command`] });
    await nats.js.publish(`${ns}.a.command`, "old");
    for (const [level, filters] of [
      ["a", "a/#"],
      ["b", "b/command"],
      ["c", ["b/+", "c/+"]],
    ]) {
      const side = openFar(under(ns, { in: filters, deliver: "new" }));
      await until("the consumer", async () => {
        const info = await nats.manager.consumers.info(ns, `dunlin-${ns}`).catch(() => {});
        return info && JSON.stringify(info.config).includes(`${ns}.${level}.`);
      });
      await nats.js.publish(`${ns}.${level}.command`, END);
      await side.receives(END);
      expect(side.texts()).toEqual([END]);
      await until("acknowledgements", async () => (await unacknowledged(ns)) === 0);
      await side.far.close();
    }
  });
});

test("plain NATS with no prefix goes both ways, but never to a reserved subject", async ({
  openFar,
}) => {
  const heard = await listen("*.x");
  const side = openFar({ type: "nats", url: nats.url, jetstream: false, out: "#", in: "+/x" });
  await side.deliver(
    ["a", "$JS", "_INBOX", "dunlin"].map((level) => envelope(`${level}/x`, "out")),
  );
  for (const subject of ["_INBOX.x", "dunlin.x", "b.x"]) nats.client.publish(subject, subject);
  await side.receives("b.x");
  expect(side.texts()).toEqual(["b.x"]);
  await nats.client.flush();
  const ours = heard.filter((each) => each.string() === "out").map(({ subject }) => subject);
  expect(ours).toEqual(["a.x", "/24JS.x", "/5FINBOX.x", "/64unlin.x"]);
});

test("logs in over TLS as a user who may only publish", async ({ openFar, defer }) => {
  const authority = await createAuthority("nats");
  const files = { ca: authority.cert, ...(await authority.issue("both")), pw: "s3cret\n" };
  const caPath = writeFiles(defer, files);
  const [cert, key] = ["cert", "key"].map((name) => JSON.stringify(caPath.replace(/ca$/, name)));
  const config = `
    tls { cert_file: ${cert}, key_file: ${key}, ca_file: ${JSON.stringify(caPath)}, verify: true }
    authorization { users: [
      { user: admin, password: admin }
      { user: dunlin, password: s3cret, permissions: { publish: "iot.a" } }
    ] }`;
  const tls = { ca: files.ca, cert: files.cert, key: files.key, checkServerIdentity: () => {} };
  const guarded = await startUserNats({ config }, { user: "admin", pass: "admin", tls });
  defer(guarded.close);
  await guarded.addStream("iot");
  const keys = { "tls-ca": "ca", "tls-cert": "cert", "tls-key": "key", username: "dunlin" };
  const login = under("iot", { url: guarded.url, out: "#", ...keys });

  for (const jetstream of [true, false]) {
    const { far } = openFar({ ...login, jetstream, "password-file": "pw" }, files);
    const outcomes = await far.send([envelope("b", "x"), envelope("a", "x")]);
    expect(kindsOf(outcomes)).toEqual(["refused", "taken"]);
  }
  const wrong = openFar({ ...login, password: "wrong" }, files);
  await wrong.reaches("down");
  expect(wrong.far.status.lastError?.message).toMatch(/authorization/i);
});

test("reads in a domain, with only the permissions that the manual lists", async ({
  openFar,
  defer,
}) => {
  const calls = ["STREAM.LIST", "STREAM.INFO.*", "STREAM.MSG.GET.*", "CONSUMER.>"];
  const publish = ["$JS.ACK.>", ...calls.map((call) => `$JS.API.${call}`)];
  const permissions = JSON.stringify({ publish, subscribe: "_INBOX.>" });
  const config = `authorization { users: [
    { user: admin, password: admin }
    { user: dunlin, password: dunlin, permissions: ${permissions} }
  ] }`;
  const guarded = await startUserNats(
    { config, jetstream: "domain: hub" },
    { user: "admin", pass: "admin" },
  );
  defer(guarded.close);
  await guarded.addStream("iot");
  await guarded.js.publish("iot.a", END);
  const url = guarded.url.replace("//", "//dunlin:dunlin@");
  const keys = under("iot", { url, in: "a", "jetstream-domain": "hub" });

  // The second gets from the stream what the first left unacknowledged.
  for (const isStuck of [true, false]) {
    const side = Object.assign(openFar(keys), { isStuck });
    await side.receives(END);
    expect(side.far.status).toMatchObject({ state: "connected", lastError: undefined });
    await side.far.close();
  }
});
