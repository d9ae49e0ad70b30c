import { hash, type X509Certificate } from "node:crypto";
import type { Socket } from "node:net";
import { createServer, type SecureContextOptions, type Server, type TLSSocket } from "node:tls";
import {
  oneLine,
  ServerTlsFiles,
  type ClientChain,
  type ClientTrust,
  type ServerTls,
} from "@dunlin/access";
import { gauge, type Metric } from "@dunlin/telemetry";
import type { Peer } from "../mqtt/admit.ts";
import type { EdgeOptions, TlsOptions } from "../options.ts";
import type { Stage } from "./stage.ts";
import { SESSION_MS_MAX, TlsSessions } from "./tls-sessions.ts";

/**
 * A record is of no use until it is whole, and many devices have room for only 2 or 4 KB. Fast
 * readers get the same, since OpenSSL cannot raise the size again. It adds 1.5% to what is sent.
 */
const RECORD_BYTES_MAX = 1900;
/** Anyone can send a certificate, with names of any length. */
const LOGGED_CHARACTERS_MAX = 256;

interface Handshake {
  readonly peer: Peer;
  readonly next: Stage;
  /** What OpenSSL judges this client by, even if the files change meanwhile. */
  readonly trust: ClientTrust;
}

/** Node does not say which socket a TLS socket wraps, but the two have the same ends. */
function endsOf({ remoteAddress, remotePort, localAddress, localPort }: Socket): string {
  return `${remoteAddress} ${remotePort} ${localAddress} ${localPort}`;
}

/** Terminates TLS for any number of listeners, with the files as they are now. */
export class TlsTerminator {
  readonly sessions: TlsSessions;
  /** Never listens: it is handed sockets, so that a PROXY header can come first. */
  readonly #server: Server;
  readonly #handshakes = new Map<string, Handshake>();
  #files: ServerTls;
  /** Those that the server has been given. */
  #ticketKeys: Buffer | undefined;

  constructor(
    private readonly tls: TlsOptions,
    private readonly options: Pick<EdgeOptions, "access" | "limits" | "log">,
  ) {
    const source = new ServerTlsFiles(tls, options.log);
    this.#files = options.access.watch(source, (files) => this.#onReload(files)).current;
    this.sessions = new TlsSessions(this.#files.pems.key!);
    this.#server = createServer({
      ...contextOf(this.#files),
      requestCert: tls.ca !== undefined,
      // Judged in #onSecure instead, where the log can be told why.
      rejectUnauthorized: false,
      handshakeTimeout: options.limits.connectTimeoutMs,
    });
    this.#server.on("secureConnection", (socket) => this.#onSecure(socket));
    this.#server.on("tlsClientError", (error, socket) => this.#onFailure(error, socket));
    this.#server.on("newSession", (id, session, done) => {
      this.sessions.add(id, session);
      done();
    });
    this.#server.on("resumeSession", (id, done) => done(null, this.sessions.get(id) ?? null));
  }

  stage(next: Stage): Stage {
    return (socket, peer) => {
      const ends = endsOf(socket);
      const handshake = { peer, next, trust: this.#files.trust };
      this.#handshakes.set(ends, handshake);
      this.#forgetOnClose(socket, ends, peer);
      const ticketKeys = this.sessions.ticketKeys();
      if (ticketKeys !== this.#ticketKeys) this.#server.setTicketKeys(ticketKeys);
      this.#ticketKeys = ticketKeys;
      this.#server.emit("connection", socket);
    };
  }

  metrics(): Metric[] {
    const help = "When the first certificate or revocation list in a setting's file expires.";
    return [
      gauge(
        "tls_expiry_timestamp_seconds",
        help,
        this.#files.expiries.map(([setting, atMs]) => [{ setting }, atMs / 1000]),
      ),
    ];
  }

  /** Apart from `stage`, or each open connection would keep its version of the revocation lists. */
  #forgetOnClose(socket: Socket, ends: string, peer: Peer): void {
    socket.once("close", () => {
      if (this.#handshakes.get(ends)?.peer === peer) this.#handshakes.delete(ends);
    });
  }

  #onReload(files: ServerTls): void {
    files.trust.inherit(this.#files.trust);
    this.#files = files;
    this.#server.setSecureContext(contextOf(files));
    this.#ticketKeys = undefined;
    this.sessions.setServerKey(files.pems.key!);
  }

  #onSecure(socket: TLSSocket): void {
    const ends = endsOf(socket);
    const handshake = this.#handshakes.get(ends);
    this.#handshakes.delete(ends);
    if (handshake === undefined) return void socket.destroy();

    const { address } = handshake.peer;
    const certificate = socket.getPeerX509Certificate();
    let certificateProblem: Peer["certificateProblem"];
    let cause: string | undefined;
    if (certificate === undefined) {
      if (this.tls.requiresClientCertificate) cause = "it sent no certificate";
    } else if (socket.authorized) {
      try {
        certificateProblem = this.#judging(handshake.trust.chainOf(certificate, Date.now()));
        cause = certificateProblem();
      } catch (error) {
        // OpenSSL takes some encodings that DER forbids.
        cause = `its certificates cannot be read: ${(error as Error).message}`;
      }
    } else {
      cause = String(socket.authorizationError);
    }
    if (cause !== undefined) {
      const facts = { address, cause, ...(certificate && factsOf(certificate)) };
      this.options.log.info(facts, "a TLS client was refused");
      return void socket.destroy();
    }
    socket.disableRenegotiation();
    socket.setMaxSendFragment(RECORD_BYTES_MAX);
    handshake.next(socket.on("error", destroy), { address, certificate, certificateProblem });
  }

  /** Apart from `#onSecure`, whose certificate it would otherwise keep for as long as the connection. */
  #judging(chain: ClientChain): () => string | undefined {
    return () => this.#files.trust.problemOf(chain, Date.now());
  }

  #onFailure({ code }: NodeJS.ErrnoException, socket: TLSSocket): void {
    const address = this.#handshakes.get(endsOf(socket))?.peer.address;
    const certificate = socket.getPeerX509Certificate();
    // An alert about a certificate comes from the client, and so is about ours.
    const isOurs = /ALERT_.*(CERTIFICATE|UNKNOWN_CA)/.test(code ?? "");
    const facts = isOurs
      ? { setting: "tls-cert", ...factsOf(this.#files.certificate) }
      : certificate && factsOf(certificate);
    // Health checks connect and leave.
    const level = code?.startsWith("ERR_SSL_") ? "info" : "debug";
    this.options.log[level]({ address, cause: code, ...facts }, "a TLS handshake failed");
    socket.destroy();
  }
}

function destroy(this: Socket): void {
  this.destroy();
}

function contextOf({ pems }: ServerTls): SecureContextOptions {
  return {
    ...pems,
    // OpenSSL resumes a session only under the same context, and does not verify it again. So a
    // session is good on each edge that has the same files, and on none once they have changed.
    sessionIdContext: hash(
      "sha256",
      JSON.stringify([pems.cert, pems.ca, pems.crl]),
      "base64",
    ).slice(0, 32),
    sessionTimeout: SESSION_MS_MAX / 1000,
  };
}

function factsOf(certificate: X509Certificate): Record<string, string> {
  const { subject, issuer, serialNumber, validFrom, validTo } = certificate;
  const short = (text: string): string => oneLine(text).slice(0, LOGGED_CHARACTERS_MAX);
  return {
    subject: short(subject),
    issuer: short(issuer),
    serial: short(serialNumber),
    validFrom,
    validTo,
  };
}
