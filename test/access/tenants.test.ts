import fc from "fast-check";
import { SignJWT } from "jose";
import { expect } from "vitest";
import { adminHeaders, adminUrl } from "../operations/admin.ts";
import type { Client } from "../support/client.ts";
import { sharingCluster } from "../support/fixtures.ts";
import { END, topics } from "../support/messages.ts";
import { until } from "../support/until.ts";
import { as, basic, passwordFile, post } from "./helpers.ts";
import { Mount } from "./mount.ts";

const SECRET = "a secret of thirty-two characters";
const mount = new Mount({
  passwords: await passwordFile("aws", "small", "slow", "plain"),
  tenants: `
aws: { users: aws, hash-matches-parent: false }
small: { users: small, max-connections: 2 }
slow: { users: slow, max-message-rate: 1 }`,
});
const test = sharingCluster({
  flags: {
    "jwt-secret": SECRET,
    "password-file": mount.path("passwords"),
    "tenants-file": mount.path("tenants"),
  },
});

const tokenFor = (tenant: string) =>
  new SignJWT({ sub: tenant, tenant })
    .setExpirationTime("1h")
    .setProtectedHeader({ alg: "HS256" })
    .sign(Buffer.from(SECRET));

// One tenant's name is the other's plus a suffix. A name that starts with that suffix is then the
// same text as a name of the other tenant, wherever the two are joined without care.
const suffixes = fc.constantFrom("a", "A", ".", ".a", "-", "_", "0");
const names = fc.string({
  unit: fc.constantFrom("a", ".", " ", "*", ">", ":", "é"),
  minLength: 1,
  maxLength: 3,
});

test("nothing crosses between tenants, whatever the names", async ({ connect, e1, e2, ns }) => {
  let run = 0;
  const property = fc.asyncProperty(
    suffixes,
    names,
    fc.boolean(),
    async (suffix, name, isShifted) => {
      const base = `${ns}-${run++}x`;
      const sides = [
        { tenant: base, name: isShifted ? suffix + name : name, home: e1, away: e2 },
        { tenant: base + suffix, name, home: e2, away: e1 },
      ];
      const all = await Promise.all(
        sides.map(async (side) => {
          const token = await tokenFor(side.tenant);
          const as = (role: string) => ({
            username: "",
            password: token,
            clientId: side.name + role,
          });
          const watcher = await connect(side.home, as("w"));
          await watcher.subscribe(["#", "$aws/events/presence/connected/#"]);
          const member = await connect(side.home, as("m"));
          await member.subscribe(`$share/${side.name}/#`);
          const sleeper = await connect(side.home, { ...as("s"), persistent: true });
          expect(sleeper.connack.sessionPresent).toBe(false);
          await sleeper.subscribe("#");
          await sleeper.disconnect();
          return { ...side, token, as, watcher, member };
        }),
      );

      // Each side sends three messages, whose payload is its tenant: retained, by HTTP, and a will.
      for (const { tenant, name, away, token, as } of all) {
        const will = { topic: name, payload: tenant, qos: 1 as const };
        const publisher = await connect(away, { ...as("p"), will });
        await publisher.publish(name, tenant, { retain: true });
        const headers = { authorization: `Bearer ${token}` };
        await post(away, `/topics/${encodeURIComponent(name)}?qos=1`, tenant, { headers });
        await connect(away, as("p"));
      }

      for (const { tenant, name, away, as, watcher, member } of all) {
        const sleeper = await connect(away, { ...as("s"), persistent: true });
        const late = await connect(away, as("l"));
        await late.subscribe("#");
        expect((await late.receive()).text).toBe(tenant);
        await late.publish(name, END);

        const seen = async (client: Client) => {
          const messages = await client.receiveUntil(END);
          const events = messages.filter(({ topic }) => topic.startsWith("$"));
          for (const { text } of events) expect(JSON.parse(text).principalIdentifier).toBe(tenant);
          return messages.filter((each) => !events.includes(each)).map(({ text }) => text);
        };
        expect(await seen(late)).toEqual([]);
        for (const client of [watcher, member, sleeper]) {
          expect(await seen(client)).toEqual([tenant, tenant, tenant]);
        }
      }
    },
  );
  await fc.assert(property, { numRuns: 12, endOnFailure: true });
});

test("with AWS's reading, # does not match its parent, live or retained", async ({
  connect,
  e1,
  e2,
  ns,
}) => {
  const received = async (user: string) => {
    const [publisher, reader] = [await connect(e1, as(user)), await connect(e2, as(user))];
    await publisher.publish(ns, "retained", { retain: true });
    await publisher.publish(`${ns}/z`, END, { retain: true });
    await reader.subscribe(`${ns}/#`);
    const replayed = await reader.receiveUntil(END);
    for (const topic of [ns, `${ns}/`, `${ns}/a/b`]) await publisher.publish(topic, "live");
    await publisher.publish(`${ns}/z`, END);
    return topics([...replayed, ...(await reader.receiveUntil(END))]);
  };
  expect(await received("aws")).toEqual([`${ns}/`, `${ns}/a/b`]);
  expect(await received("plain")).toEqual([ns, ns, `${ns}/`, `${ns}/a/b`]);
});

test("with AWS's reading, an operator sees a group's filter as it was written", async ({
  connect,
  e1,
  ns,
}) => {
  const filter = `${ns}/#`;
  await (await connect(e1, as("aws"))).subscribe(`$share/g/${filter}`);
  const get = async (path: string) =>
    (await fetch(adminUrl(e1, `/api/v1/${path}`), { headers: adminHeaders(e1) })).json();

  expect(await get("groups?tenant=aws")).toMatchObject({ items: [{ filter }] });
  expect(await get(`explain?tenant=aws&topic=${ns}/a`)).toMatchObject({ groups: [{ filter }] });
});

test("a tenant's connections are limited across edges, and no other's", async ({
  connect,
  open,
  e1,
  e2,
}) => {
  const first = await connect(e1, as("small"));
  await connect(e2, as("small"));
  const another = async () => (await open(e1, as("small"))).tryConnect();

  expect(await another()).toBe(0x97);
  await connect(e1, as("plain"));
  await first.disconnect();
  await until("a free seat", async () => (await another()) === 0);
});

test("over its rate, a tenant's HTTP publishes get 429, and no other's", async ({ e1 }) => {
  const burst = (user: string) =>
    Promise.all(Array.from({ length: 10 }, () => post(e1, "/topics/a", "", basic(user))));

  const refused = (await burst("slow")).find(({ status }) => status !== 200);

  expect(refused).toMatchObject({ status: 429, body: { reason: "rate-limited" } });
  expect((await burst("plain")).filter(({ status }) => status !== 200)).toEqual([]);
});
