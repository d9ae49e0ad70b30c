import { hash, type X509Certificate } from "node:crypto";
import type { Socket } from "node:net";
import { createServer, type SecureContextOptions, type Server, type TLSSocket } from "node:tls";
import {
  fingerprintOf,
  oneLine,
  ServerTlsFiles,
  type Access,
  type ClientChain,
  type ClientTrust,
  type ServerTls,
} from "@dunlin/access";
import { gauge, type Logger, type Metric } from "@dunlin/telemetry";
import type { Peer } from "../mqtt/admit.ts";
import type { EdgeLimits, TlsOptions } from "../options.ts";
import { chooseProtocol } from "./alpn.ts";
import type { Stage } from "./intake.ts";
import { SESSION_MS_MAX, TlsSessions } from "./tls-sessions.ts";

/**
 * A client must buffer a whole TLS record, and many devices have room for only 2 or 4 KB. Every client
 * gets this size, since OpenSSL cannot raise it later. It adds 1.5% to what is sent.
 */
const RECORD_BYTES_MAX = 1900;
/** Anyone can send a certificate, with names of any length. */
const LOGGED_CHARACTERS_MAX = 256;

/** What OpenSSL says of a certificate whose only fault is that we do not know who signed it. */
const UNKNOWN_AUTHORITY = /^(UNABLE_TO_(VERIFY_LEAF|GET_ISSUER|GET_CRL)|(DEPTH_ZERO_)?SELF_SIGNED)/;

interface Handshake {
  readonly peer: Peer;
  readonly next: Stage;
  /** The CAs and revocation lists as the handshake began: OpenSSL uses those even after a reload. */
  readonly trust: ClientTrust;
}

/** Node does not say which socket a TLS socket wraps, but the two have the same addresses. */
function addressesOf({ remoteAddress, remotePort, localAddress, localPort }: Socket): string {
  return `${remoteAddress} ${remotePort} ${localAddress} ${localPort}`;
}

export interface TlsTerminatorOptions {
  readonly access: Pick<Access, "watch" | "devices">;
  readonly limits: Pick<EdgeLimits, "connectTimeoutMs">;
  readonly log: Logger;
}

/** Terminates TLS for any number of listeners, with the files as they are now. */
export class TlsTerminator {
  readonly sessions: TlsSessions;
  /** Never listens: it is handed sockets, so that a PROXY header can come first. */
  readonly #server: Server;
  readonly #handshakes = new Map<string, Handshake>();
  #files: ServerTls;
  /** The keys last given to the server, so that they are set again only when they change. */
  #ticketKeys: Buffer | undefined;

  constructor(
    private readonly tls: TlsOptions,
    private readonly options: TlsTerminatorOptions,
  ) {
    const source = new ServerTlsFiles(tls, options.log);
    this.#files = options.access.watch(source, (files) => this.#onReload(files)).current;
    this.sessions = new TlsSessions(this.#files.pems.key!);
    this.#server = createServer({
      ...contextOf(this.#files),
      requestCert: (tls.ca ?? options.access.devices) !== undefined,
      // #onSecure refuses bad certificates instead, so that it can log why.
      rejectUnauthorized: false,
      ALPNCallback: chooseProtocol,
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
      const addresses = addressesOf(socket);
      const handshake = { peer, next, trust: this.#files.trust };
      this.#handshakes.set(addresses, handshake);
      this.#forgetOnClose(socket, addresses, peer);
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

  /** A closure made inside `stage` would keep old revocation lists in memory while its socket is open. */
  #forgetOnClose(socket: Socket, addresses: string, peer: Peer): void {
    socket.once("close", () => {
      if (this.#handshakes.get(addresses)?.peer === peer) this.#handshakes.delete(addresses);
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
    const addresses = addressesOf(socket);
    const handshake = this.#handshakes.get(addresses);
    this.#handshakes.delete(addresses);
    if (handshake === undefined) return void socket.destroy();

    const { address } = handshake.peer;
    const certificate = socket.getPeerX509Certificate();
    let certificateProblem: Peer["certificateProblem"];
    let cause: string | undefined;
    // With no authorities of ours, Node has asked the public ones, whose word counts for nothing here.
    const hasAuthorities = this.tls.ca !== undefined;
    const isVerified = hasAuthorities && socket.authorized;
    if (certificate === undefined) {
      if (this.tls.requiresClientCertificate) cause = "it sent no certificate";
    } else if (isVerified || (hasAuthorities && this.#mayBeRegistered(socket))) {
      try {
        certificateProblem = isVerified
          ? this.#certificateCheck(handshake.trust.chainOf(certificate, Date.now()))
          : this.#revocationCheck(handshake.trust.mentionsOf(certificate));
        cause = certificateProblem();
      } catch (error) {
        // OpenSSL takes some encodings that DER forbids.
        cause = `its certificates cannot be read: ${(error as Error).message}`;
      }
    } else if (hasAuthorities) {
      cause = String(socket.authorizationError);
    }
    if (cause !== undefined) {
      const facts = { address, cause, ...(certificate && logFieldsOf(certificate)) };
      this.options.log.info(facts, "a TLS client was refused");
      return void socket.destroy();
    }
    socket.disableRenegotiation();
    socket.setMaxSendFragment(RECORD_BYTES_MAX);
    const domain = socket.servername || undefined;
    const unverifiedCertificate = isVerified ? undefined : certificate;
    const peer = {
      address,
      isSecure: true,
      domain,
      certificate: isVerified ? certificate : undefined,
      unverifiedCertificate,
      fingerprint: certificate && fingerprintOf(certificate),
      mustBeRegistered:
        unverifiedCertificate && (hasAuthorities || this.tls.requiresClientCertificate),
      certificateProblem,
    };
    handshake.next(socket.on("error", destroy), peer);
  }

  #mayBeRegistered({ authorizationError }: TLSSocket): boolean {
    const { devices } = this.options.access;
    return devices !== undefined && UNKNOWN_AUTHORITY.test(String(authorizationError));
  }

  /** A closure made inside `#onSecure` would keep the certificate in memory while its socket is open. */
  #certificateCheck(chain: ClientChain): () => string | undefined {
    return () => this.#files.trust.problemOf(chain, Date.now());
  }

  #revocationCheck(mentions: ReturnType<ClientTrust["mentionsOf"]>): () => string | undefined {
    return () => this.#files.trust.revocationOf(mentions);
  }

  #onFailure({ code }: NodeJS.ErrnoException, socket: TLSSocket): void {
    const address = this.#handshakes.get(addressesOf(socket))?.peer.address;
    const certificate = socket.getPeerX509Certificate();
    // An alert about a certificate comes from the client, and so is about ours.
    const isServerCertificate = /ALERT_.*(CERTIFICATE|UNKNOWN_CA)/.test(code ?? "");
    const facts = isServerCertificate
      ? { setting: "tls-cert", ...logFieldsOf(this.#files.certificate) }
      : certificate && logFieldsOf(certificate);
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
  const digest = hash("sha256", JSON.stringify([pems.cert, pems.ca, pems.crl]), "base64");
  return {
    ...pems,
    // OpenSSL resumes a session only under the same context, and does not verify it again. So a
    // session is good on each edge that has the same files, and on none once they have changed.
    sessionIdContext: digest.slice(0, 32),
    sessionTimeout: SESSION_MS_MAX / 1000,
  };
}

function logFieldsOf(certificate: X509Certificate): Record<string, string> {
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
