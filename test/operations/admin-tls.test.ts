import { once } from "node:events";
import { readFileSync } from "node:fs";
import { connect as connectPlain } from "node:net";
import { join } from "node:path";
import { connect } from "node:tls";
import { expect, test } from "vitest";
import { sendRequest } from "@dunlin/admin";
import { Mount } from "../access/mount.ts";
import { createAuthority } from "../access/pki.ts";
import { refusal, scratchFolder, startBroker } from "../cli/command.ts";
import { LOOPBACK } from "../support/ports.ts";
import { command, succeed } from "./admin.ts";

const authority = await createAuthority("operators");
const [first, second] = [await authority.issue("first"), await authority.issue("second")];
const mount = new Mount({ ...first, ca: authority.cert, other: second.cert });

test("the admin port speaks TLS to probes and commands, and takes a renewed certificate", async () => {
  const file = join(scratchFolder(), "operators.yaml");
  const token = (await succeed("operators", "add", file, "ann", "--role=admin")).trim();
  expect(readFileSync(file, "utf8")).not.toContain(token);
  const tls = { "admin-tls-cert": mount.path("cert"), "admin-tls-key": mount.path("key") };
  const broker = await startBroker({ ...tls, "operators-file": file });
  const [url, port] = [
    `https://${LOOPBACK}:${broker.adminPort}`,
    `--admin-port=${broker.adminPort}`,
  ];
  const ca = authority.cert;

  expect((await sendRequest(`${url}/readyz`, { ca }, 10_000)).resume().statusCode).toBe(200);
  const [own, named, untrusted, impostor, plain] = await Promise.all([
    command(broker, "status", "--json", `--admin-tls-cert=${mount.path("cert")}`),
    succeed(
      "status",
      "--json",
      `--url=${url}`,
      `--admin-tls-ca=${mount.path("ca")}`,
      `--admin-token=${token}`,
    ),
    refusal("status", `--url=${url}`, `--admin-token=${token}`),
    refusal("status", port, `--admin-tls-cert=${mount.path("other")}`, `--admin-token=${token}`),
    refusal("status", port),
  ]);
  expect([own, named].map((text) => JSON.parse(text).operator.name)).toEqual(["own-token", "ann"]);
  for (const sentence of [untrusted, impostor]) expect(sentence).toMatch(/^Cannot trust https:/);
  expect(plain).toMatch(/does it need https:\/\/\?$/);

  await mount.reload(second, "admin-tls-cert", [broker]);
  const socket = connect({ host: LOOPBACK, port: broker.adminPort, ca }).on("error", () => {});
  await once(socket, "secureConnect");
  expect(socket.getPeerCertificate().subject.CN).toBe("second");
  await once(
    connectPlain(broker.adminPort, LOOPBACK).on("error", () => {}),
    "connect",
  );
  await broker.stop();
  expect(broker.faults()).toEqual([]);
});
