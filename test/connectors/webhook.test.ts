import { randomBytes } from "node:crypto";
import { Webhook } from "standardwebhooks";
import { expect } from "vitest";
import { createAuthority } from "../access/pki.ts";
import { numbered } from "../support/messages.ts";
import { startEndpoint } from "./endpoint.ts";
import { envelope, kindsOf, test as base } from "./far-side.ts";

const test = base.extend<{ endpoint: Awaited<ReturnType<typeof startEndpoint>> }>({
  endpoint: async ({}, use) => {
    const endpoint = await startEndpoint();
    await use(endpoint);
    endpoint.stop();
  },
});

const hook = ({ url }: { url: string }, keys = {}) => ({ type: "webhook", url, out: "#", ...keys });
const newSecret = () => `whsec_${randomBytes(32).toString("base64")}`;
const many = (count: number) => numbered(count).map((text) => envelope("a", text));

test("posts JSON that Standard Webhooks verifies with either secret", async ({
  openFar,
  endpoint,
}) => {
  const secrets = [newSecret(), newSecret()];
  const keys = { "secret-file": "s", token: "t0ken", headers: { "X-Site": "north" } };
  const { far } = openFar(hook(endpoint, keys), { s: `${secrets.join(" ")}\n` });
  const properties = {
    contentType: "text/plain",
    correlationData: Buffer.from([255]),
    userProperties: [["user", "root"]] as const,
  };
  const first = envelope("a/ü", '\uFEFF"ü"\n', { user: "ann", timeMs: 1000, properties });
  const binary = [Buffer.from([255, 254]), Buffer.from([0, 1])].map((each) => envelope("b", each));

  expect(kindsOf(await far.send([first, ...binary]))).toEqual(["taken", "taken", "taken"]);

  const [{ body, headers, messages }] = endpoint.requests;
  for (const secret of secrets)
    expect(new Webhook(secret).verify(body, headers)).toEqual({ messages });
  expect(() => new Webhook(newSecret()).verify(body, headers)).toThrow();
  expect(headers).toMatchObject({ authorization: "Bearer t0ken", "x-site": "north" });
  expect(messages).toEqual([
    {
      id: first.id,
      time: "1970-01-01T00:00:01.000Z",
      tenant: "default",
      topic: "a/ü",
      clientId: "device",
      user: "ann",
      qos: 1,
      retain: false,
      encoding: "utf8",
      payload: '\uFEFF"ü"\n',
      properties: { ...properties, correlationData: "/w==" },
    },
    expect.objectContaining({ encoding: "base64", payload: "//4=" }),
    expect.objectContaining({ encoding: "base64", payload: "AAE=" }),
  ]);
});

test("bounds a request, and sends a larger message alone", async ({ openFar, endpoint }) => {
  const { far } = openFar(hook(endpoint, { "max-batch-size": "2kB", "max-batch-messages": 4 }));
  const sized = [600, 600, 600, 5000, 600].map((bytes) => envelope("a", "x".repeat(bytes)));
  await far.send(sized);
  await far.send(many(6));
  expect(endpoint.requests.map(({ messages }) => messages.length)).toEqual([2, 1, 1, 1, 4, 2]);
});

test("finds the message that is refused, and delivers the rest", async ({ openFar, endpoint }) => {
  endpoint.answer = ({ messages }) =>
    messages.some(({ payload }) => payload === "13") ? 422 : 200;
  const outcomes = await openFar(hook(endpoint)).far.send(many(40));
  expect(kindsOf(outcomes)).toEqual(numbered(40).map((n) => (n === "13" ? "refused" : "taken")));
  expect(endpoint.taken.map(({ payload }) => payload)).toEqual(numbered(40).toSpliced(13, 1));
});

test("keeps each publisher's order while requests fail", async ({ openFar, endpoint }) => {
  endpoint.answer = () => (endpoint.requests.length % 5 === 0 ? 500 : 200);
  const { deliver } = openFar(hook(endpoint, { "max-batch-messages": 7 }));
  const devices = numbered(9);
  await deliver(
    numbered(30).flatMap((n) => devices.map((clientId) => envelope("a", n, { clientId }))),
  );
  for (const device of devices) {
    const own = endpoint.taken.filter(({ clientId }) => clientId === device);
    expect(own.map(({ payload }) => payload)).toEqual(numbered(30));
  }
});

test.for([
  [429, { "retry-after": "7" }, 7000],
  [503, { "retry-after": "Fri, 31 Dec 2100 00:00:00 GMT" }, 3_600_000],
  [503, { "retry-after": "soon" }, undefined],
  [401, {}, undefined],
  [307, { location: "/elsewhere" }, undefined],
] as const)(
  "after %i %j, sends nothing until resumed",
  async ([status, headers, afterMs], { openFar, endpoint }) => {
    endpoint.answer = (_, response) => void response.writeHead(status, headers).end();
    const { far } = openFar(hook(endpoint));
    const [first, second] = many(2);
    expect(await far.send([first])).toMatchObject([{ kind: "retry", afterMs }]);
    expect(kindsOf(await far.send([second]))).toEqual(["retry"]);
    expect(endpoint.requests).toHaveLength(1);
    expect(far.status).toMatchObject({
      state: "down",
      lastError: { message: expect.stringContaining(`${status}`) },
    });

    endpoint.answer = () => 200;
    far.resume();
    expect(kindsOf(await far.send([first]))).toEqual(["taken"]);
    expect(new Set(endpoint.requests.map(({ headers }) => headers["webhook-id"])).size).toBe(1);
    expect(far.status.state).toBe("connected");
  },
);

test("waits for neither a silent endpoint nor an endless answer", async ({ openFar, endpoint }) => {
  endpoint.answer = () => undefined;
  const silent = await openFar(hook(endpoint, { timeout: "200ms" })).far.send(many(1));
  expect(silent).toMatchObject([{ kind: "retry", reason: "no answer within 0.2 s" }]);

  endpoint.answer = (_, response) => void response.write(Buffer.alloc(2 ** 20));
  const endless = await openFar(hook(endpoint, { timeout: "5m" })).far.send(many(1));
  expect(kindsOf(endless)).toEqual(["taken"]);
});

test("checks the endpoint's certificate, and shows its own", async ({ openFar, defer }) => {
  const authority = await createAuthority("hooks");
  const tls = { ...(await authority.issue("endpoint")), ca: authority.cert, requestCert: true };
  const endpoint = await startEndpoint(tls);
  defer(endpoint.stop);
  const files = { ...(await authority.issue("dunlin")), ca: authority.cert };
  const [trust, own] = [{ "tls-ca": "ca" }, { "tls-cert": "cert", "tls-key": "key" }];
  const outcomes = [];
  for (const keys of [trust, own, { ...trust, ...own }]) {
    outcomes.push(...(await openFar(hook(endpoint, keys), files).far.send(many(1))));
  }
  expect(kindsOf(outcomes)).toEqual(["retry", "retry", "taken"]);
});
