import { execFileSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect } from "vitest";
import { as } from "../access/helpers.ts";
import { BUNDLE, scratchFolder, startBroker } from "../cli/command.ts";
import { test } from "../support/fixtures.ts";
import { END, topics } from "../support/messages.ts";
import { startMosquitto } from "../support/mosquitto.ts";
import type { Endpoint } from "../support/transport.ts";

const ACL = `topic read public/#
pattern end
pattern write devices/%c/#
pattern read users/%u/#
pattern deny users/%u/secret
user admin
topic #
user six
topic read Hall Lamp/+
topic write public/#
topic deny public/secret
user ours
topic users/#
`;
const TOPICS = [
  ...["public", "public/a", "public/secret", "Hall Lamp/a", "Hall Lamp/a/b", "other"],
  ...["devices/c/a", "devices/c/1/a", "devices/d/a"],
  ...["users/six/a", "users/six/secret", "users/ours/secret"],
];

test("the same password and ACL files give the same answers as in Mosquitto", async ({
  connect,
  open,
  defer,
}) => {
  const folder = scratchFolder();
  const [passwords, acl] = [join(folder, "passwords"), join(folder, "acl")];
  writeFileSync(acl, ACL);
  execFileSync("mosquitto_passwd", ["-c", "-b", passwords, "admin", as("admin").password]);
  execFileSync("mosquitto_passwd", ["-H", "sha512", "-b", passwords, "six", as("six").password]);
  execFileSync(process.execPath, [BUNDLE, "passwd", passwords, "ours"], {
    input: as("ours").password,
  });

  const mosquitto = await startMosquitto(`password_file ${passwords}\nacl_file ${acl}`);
  defer(() => mosquitto.close());
  const dunlin = await startBroker({
    "password-file": passwords,
    "acl-file": acl,
    "allow-anonymous": "true",
  });

  async function answersOf(broker: Endpoint) {
    const admin = await connect(broker, as("admin"));
    const answers = [];
    for (const credentials of [{}, as("six"), as("ours")]) {
      // None has a "/": before 2.1, Mosquitto lets such an id into the topics of another.
      for (const clientId of ["c", "d"]) {
        const client = await connect(broker, { ...credentials, clientId });
        const writable = [];
        for (const topic of TOPICS)
          if ((await client.publish(topic, "")) < 0x80) writable.push(topic);
        await client.subscribe("#");
        for (const topic of TOPICS) await admin.publish(topic, "");
        await admin.publish("end", END);
        answers.push({ writable, readable: topics(await client.receiveUntil(END)) });
        await client.disconnect();
      }
    }
    const wrong = await open(broker, { ...as("six"), username: "ours" });
    return { answers, isWrongRefused: (await wrong.tryConnect()) >= 0x80 };
  }

  const expected = await answersOf(mosquitto);
  expect(expected.answers[0]).toEqual({
    writable: ["devices/c/a", "devices/c/1/a"],
    readable: ["public", "public/a", "public/secret"],
  });
  expect(await answersOf(dunlin)).toEqual(expected);
});
