import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { hashPassword } from "@dunlin/access";
import { expect } from "vitest";
import { scratchFolder, startBroker } from "../cli/command.ts";
import { test } from "../support/fixtures.ts";
import { END, topics } from "../support/messages.ts";
import { call, openStream } from "./admin.ts";

const PASSWORD = "password";
const ACL = `user admin
topic read $SYS/#
topic read $aws/events/#
topic #
user guest
topic deny plant/secret
topic #
user outsider
topic read $SYS/#
topic read $aws/events/#
topic #
`;

test("explain, traces, $SYS and presence keep to tenants and access rules", async ({ open }) => {
  const folder = scratchFolder();
  const hash = await hashPassword(Buffer.from(PASSWORD), 101);
  const files = {
    "acl-file": ACL,
    "password-file": ["admin", "guest", "outsider"].map((user) => `${user}:${hash}\n`).join(""),
    "tenants-file": "acme:\n  users: [outsider]\n",
  };
  for (const [name, text] of Object.entries(files)) writeFileSync(join(folder, name), text);
  const broker = await startBroker(
    Object.fromEntries(Object.keys(files).map((name) => [name, join(folder, name)])),
  );
  const logIn = async (username: string, filters: string[]) => {
    const client = await open(broker, { clientId: username, persistent: true });
    client.send({ ...client.connectPacket(), username, password: Buffer.from(PASSWORD) });
    expect((await client.next("connack")).reasonCode).toBe(0);
    await client.subscribe(filters);
    return client;
  };

  const events = ["$aws/events/presence/#", "$SYS/broker/clients/connected"];
  const guest = await logIn("guest", ["plant/#", ...events]);
  const outsider = await logIn("outsider", ["plant/#", ...events]);
  const admin = await logIn("admin", events);
  expect((await outsider.receive()).text).toBe("1");
  await expect.poll(() => admin.messages.at(-1)?.text).toBe("2");

  const trace = await openStream(broker, "trace", { filter: "plant/#" });
  await outsider.publish("plant/acme", END);
  await admin.publish("plant/open", END);
  expect(topics(await guest.receiveUntil(END))).toEqual([]);
  expect(topics(await outsider.receiveUntil(END)).filter((topic) => topic !== events[1])).toEqual(
    [],
  );
  expect(JSON.stringify(await trace.next())).toContain("plant/open");

  const verdict = async (clientId: string) =>
    (await call(broker, "explain", { topic: "plant/secret", clientId })).client;
  const denied = {
    outcome: "denied",
    rule: expect.stringMatching(/acl-file:6.*deny plant\/secret/),
  };
  expect(await verdict("guest")).toMatchObject(denied);
  expect(await verdict("outsider")).toMatchObject({ outcome: "other_tenant", tenants: ["acme"] });
  await guest.disconnect();
  await expect
    .poll(() => topics(admin.messages))
    .toContain("$aws/events/presence/disconnected/guest");
  expect(await verdict("guest")).toMatchObject(denied);
});
