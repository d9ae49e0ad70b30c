import { X509Certificate } from "node:crypto";
import { once } from "node:events";
import { connect as connectTcp, type Socket } from "node:net";
import { Duplex } from "node:stream";
import { connect as connectTls } from "node:tls";
import { expect, onTestFinished } from "vitest";
import type { Dunlin } from "../support/dunlin.ts";
import { sharingCluster } from "../support/fixtures.ts";
import { LOOPBACK } from "../support/ports.ts";
import { Wire } from "../support/wire.ts";
import { ANY_TLS_PORTS, post, serve, tlsEndpoint } from "./helpers.ts";
import { Mount } from "./mount.ts";
import { createAuthority } from "./pki.ts";

const [authority, other] = await Promise.all([createAuthority("ours"), createAuthority("other")]);
const ca = authority.cert;
const lamp = await authority.issue("Lamp, Hall");
const revoked = await authority.issue("revoked");
const crl = await authority.revoke(revoked);
const mount = new Mount({ ...(await authority.issue("first")), ca, crl, acl: "pattern users/%u" });

/** The address that the hook was told, by user name. */
const addresses = new Map<string, string>();
const hook = await serve((_, body) => {
  const { username, address } = JSON.parse(body);
  addresses.set(username, address);
  return [username ? 204 : 401];
});

const test = sharingCluster({
  edges: 1,
  flags: {
    ...ANY_TLS_PORTS,
    "tls-cert": mount.path("cert"),
    "tls-key": mount.path("key"),
    "tls-client-ca": mount.path("ca"),
    "tls-client-crl": mount.path("crl"),
    "acl-file": mount.path("acl"),
    "auth-hook-url": hook,
  },
});

async function dial(port: number | undefined): Promise<Socket> {
  const socket = connectTcp({ host: LOOPBACK, port: port!, noDelay: true });
  onTestFinished(() => void socket.destroy());
  await once(socket, "connect");
  return socket.on("error", () => undefined);
}

const closed = (socket: Socket) => new Promise((resolve) => socket.resume().on("close", resolve));

test("a certificate's common name is the user, over MQTT, WebSocket and HTTP", async ({
  connect,
  e1,
}) => {
  const secure = tlsEndpoint(e1);
  const tls = { ca, ...lamp };
  const reader = await connect(secure, { tls, username: "?SDK=Python" });
  await reader.subscribe("#");
  const browser = await connect(secure, { tls, transport: "ws" });

  expect(await browser.publish("users/other", "no")).toBe(0x87);
  await browser.publish("users/Lamp, Hall", "wss");
  await post(secure, "/topics/users/Lamp,%20Hall?qos=1", "https", tls);

  expect((await reader.receiveMany(2)).map(({ text }) => text)).toEqual(["wss", "https"]);
});

test("with no certificate, a TLS client needs other credentials", async ({ open, e1 }) => {
  const code = async (username?: string) =>
    (await open(tlsEndpoint(e1), { tls: { ca }, username })).tryConnect();
  expect([await code("me"), await code()]).toEqual([0, 0x86]);
});

test("a foreign, expired or revoked certificate is refused", async ({ connect, e1 }) => {
  for (const pair of [await other.issue("a"), await authority.issue("b", -1), revoked]) {
    const options = { tls: { ca, ...pair }, username: "me" };
    await expect(connect(tlsEndpoint(e1), options)).rejects.toThrow(/closed/);
  }
  const serial = new X509Certificate(revoked.cert).serialNumber;
  const msg = "a TLS client was refused";
  await e1.logged({ msg, cause: "CERT_REVOKED", subject: "CN=revoked", issuer: "CN=ours", serial });
  await e1.logged({ msg, cause: "CERT_HAS_EXPIRED", subject: "CN=b" });
  await e1.logged({ msg, subject: "CN=a", issuer: "CN=other" });
});

const V1 = Buffer.from("PROXY TCP4 192.0.2.7 192.0.2.1 5000 1883\r\n");
const V2_START = "0d0a0d0a000d0a515549540a";
const V2 = Buffer.from(`${V2_START}2111000cc0000207c00002011388075b`, "hex");
const V2_LOCAL = Buffer.from(`${V2_START}20000000`, "hex");

/** A stream whose first write follows the header: in the same packet, or after its last byte. */
function behind(header: Buffer, socket: Socket, isSplit: boolean): Duplex {
  let unsent = header;
  const stream = new Duplex({
    read: () => undefined,
    async write(chunk: Buffer, _, done) {
      for (; isSplit && unsent.length > 0; unsent = unsent.subarray(1)) {
        await new Promise((resolve) =>
          socket.write(unsent.subarray(0, 1), () => setTimeout(resolve)),
        );
      }
      socket.write(Buffer.concat([unsent, chunk]), done);
      unsent = Buffer.alloc(0);
    },
  });
  socket.on("data", (chunk) => stream.push(chunk)).on("close", () => stream.destroy());
  return stream;
}

async function greet(stream: Duplex, isHttp: boolean, username: string): Promise<void> {
  if (isHttp) {
    const headers = `Host: a\r\nAuthorization: Basic ${btoa(`${username}:`)}\r\nContent-Length: 0`;
    stream.write(`POST /topics/users/${username} HTTP/1.1\r\n${headers}\r\n\r\n`);
    expect(String(await once(stream, "data"))).toMatch(/^HTTP\/1.1 200/);
    return;
  }
  const wire = new Wire(username, stream, 4);
  wire.send({ cmd: "connect", clientId: username, username });
  expect((await wire.next("connack")).returnCode).toBe(0);
}

test("every listener takes a PROXY header, split or joined to what follows", async ({
  cluster,
  defer,
}) => {
  const edge = await cluster.addEdge({ flags: { "proxy-protocol": "mqtt,mqtts,http,https" } });
  defer(() => edge.stop());
  const secure = tlsEndpoint(edge);
  const ports = {
    mqtt: edge.port,
    mqtts: secure.port,
    http: edge.httpPort,
    https: secure.httpPort,
  };

  for (const [listener, port] of Object.entries(ports)) {
    // Health checks, first so that the log below is sure to have had its chance.
    await closed((await dial(port)).end(V2_LOCAL));
    (await dial(port)).resetAndDestroy();
    for (const [version, header] of Object.entries({ V1, V2, V2_LOCAL })) {
      for (const isSplit of [false, true]) {
        const username = `${listener}-${version}-${isSplit}`;
        const socket = behind(header, await dial(port), isSplit);
        const stream = listener.endsWith("s") ? connectTls({ socket, ca, host: LOOPBACK }) : socket;
        await greet(stream, listener.startsWith("http"), username);
        expect(addresses.get(username)).toBe(header === V2_LOCAL ? LOOPBACK : "192.0.2.7");
      }
    }
  }

  const bare = await dial(edge.port);
  bare.write(Buffer.of(0x10));
  await closed(bare);
  const refusal = await edge.logged(/did not start with a PROXY header/);
  expect(edge.lines.filter(({ fields }) => "address" in fields)).toEqual([refusal]);
});

test("silence is timed out at every stage", async ({ cluster, defer }) => {
  const edge = await cluster.addEdge({ flags: { "proxy-protocol": "mqtt", "connect-timeout": 1 } });
  defer(() => edge.stop());
  const ports = [edge.port, edge.httpPort, tlsEndpoint(edge).port];

  const sockets = await Promise.all(ports.map(async (port) => (await dial(port)).resume()));

  await expect.poll(() => sockets.map(({ closed }) => closed)).toEqual([true, true, true]);
});

test("a certificate can be demanded, and then no plain listener opens", async ({
  cluster,
  defer,
  connect,
}) => {
  const edge = await cluster.addEdge({ flags: { "tls-require-client-cert": "true" } });
  defer(() => edge.stop());

  await expect(connect(tlsEndpoint(edge), { tls: { ca }, username: "me" })).rejects.toThrow();
  await edge.logged({ cause: "it sent no certificate" });
  expect([edge.port, edge.httpPort]).toEqual([0, 0]);
});

test("a plain listener that is named opens even so", async ({ cluster, defer, connect }) => {
  const flags = { "tls-require-client-cert": "true", listeners: "mqtt,mqtts" };
  const edge = await cluster.addEdge({ flags });
  defer(() => edge.stop());

  expect((await connect(edge, { username: "me" })).connack.reasonCode).toBe(0);
});

async function serverName(edge: Dunlin): Promise<unknown> {
  const socket = connectTls({ host: LOOPBACK, port: tlsEndpoint(edge).port, ca });
  await once(socket, "secureConnect");
  const { subject } = socket.getPeerCertificate();
  socket.destroy();
  return subject.CN;
}

test("swapped files serve new handshakes, and a mismatched pair is not taken", async ({
  connect,
  e1,
}) => {
  const before = await connect(tlsEndpoint(e1), { tls: { ca, ...lamp } });
  expect(await serverName(e1)).toBe("first");

  const otherCrl = await other.revoke(revoked);
  const second = { ...(await authority.issue("second")), ca: other.cert, crl: otherCrl };
  await mount.reload(second, "tls-cert", [e1]);

  expect(await serverName(e1)).toBe("second");
  await connect(tlsEndpoint(e1), { tls: { ca, ...(await other.issue("new")) } });
  await expect(connect(tlsEndpoint(e1), { tls: { ca, ...lamp } })).rejects.toThrow(/closed/);
  expect(await before.ended()).toBe(0x87);

  e1.expectErrors(/could not reload/);
  mount.swap({ cert: (await authority.issue("third")).cert });
  await e1.logged(/key is not the key of the first certificate in/);
  expect(await serverName(e1)).toBe("second");
});
