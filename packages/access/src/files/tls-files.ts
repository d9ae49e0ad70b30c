import type { KeyObject, X509Certificate } from "node:crypto";
import { createSecureContext } from "node:tls";
import { StartupError } from "@dunlin/runtime";
import type { Logger } from "@dunlin/telemetry";
import { ClientTrust } from "./client-trust.ts";
import { SettingError, type Source } from "./reloading.ts";
import { CERTIFICATE, PRIVATE_KEY, readAll, REVOCATION_LIST } from "./tls-formats.ts";
import { earliestExpiryMs, isInDate, lapsedDates, missingLists } from "./tls-lapses.ts";
import type { RevocationList } from "./x509.ts";

export { type ClientChain, ClientTrust } from "./client-trust.ts";
export { oneLine } from "./x509.ts";

/** Paths of PEM or DER files. */
export interface TlsFiles {
  /** Our certificate, and then those that signed it. */
  readonly cert?: string;
  readonly key?: string;
  /** The authorities that we trust to sign the other side's certificate. */
  readonly ca?: string;
  readonly crl?: string;
}

export interface TlsPems {
  readonly cert?: string;
  readonly key?: string;
  readonly ca?: string[];
  readonly crl?: string[];
}

/** One reading of the files of an edge's TLS listeners. */
export interface ServerTls {
  readonly pems: TlsPems;
  readonly certificate: X509Certificate;
  readonly trust: ClientTrust;
  /** When the first thing in each setting's file expires. */
  readonly expiries: readonly [setting: string, atMs: number][];
}

type Part = keyof TlsFiles;

const SETTINGS: Record<Part, string> = {
  cert: "tls-cert",
  key: "tls-key",
  ca: "tls-client-ca",
  crl: "tls-client-crl",
};

interface Contents {
  readonly chain?: X509Certificate[];
  readonly authorities?: X509Certificate[];
  readonly lists?: RevocationList[];
  readonly pems: TlsPems;
}

/** For our side of a connection to a server. */
export function readTlsFiles(files: TlsFiles): TlsPems {
  return read(files, (_, message) => new StartupError(message)).pems;
}

/** Throws a StartupError if a certificate in the file has expired or is not yet valid. */
export function checkCertificateDates(path: string): void {
  const [lapse] = lapsedDates(readAll(path, CERTIFICATE), Date.now());
  if (lapse !== undefined) throw new StartupError(`${path}: ${lapse}.`);
}

/** The files of an edge's TLS listeners. It refuses those with which handshakes would fail. */
export class ServerTlsFiles implements Source<ServerTls> {
  readonly setting = SETTINGS.cert;
  #inUse: Contents | undefined;

  constructor(
    private readonly files: TlsFiles & { readonly cert: string; readonly key: string },
    private readonly log: Logger,
  ) {}

  paths(): string[] {
    const { cert, key, ca, crl } = this.files;
    return [cert, key, ca, crl].filter((path) => path !== undefined);
  }

  load(): ServerTls {
    const nowMs = Date.now();
    const contents = read(this.files, (part, message) => new SettingError(SETTINGS[part], message));
    const { pems, chain = [], authorities = [], lists = [] } = contents;

    // What has lapsed while in use must not hold up a renewal or a revocation in another file.
    const old = this.#inUse ? lapsesOf(this.#inUse, nowMs) : [];
    const lapses = lapsesOf(contents, nowMs);
    const sentence = ({ part, cause }: Lapse): string =>
      `${this.files[part]}, named by --${SETTINGS[part]}: ${cause}.`;
    const refused = lapses.filter(
      ({ isFatal, cause }) => isFatal && !old.some((each) => each.isFatal && each.cause === cause),
    );
    if (refused[0]) {
      throw new SettingError(SETTINGS[refused[0].part], refused.map(sentence).join(" "));
    }
    for (const lapse of lapses) {
      const facts = { setting: SETTINGS[lapse.part], cause: sentence(lapse) };
      this.log.warn(facts, "some TLS handshakes will fail");
    }
    this.#inUse = contents;

    const expiries: [string, number][] = [
      [SETTINGS.cert, earliestExpiryMs(chain)],
      [SETTINGS.ca, earliestExpiryMs(authorities)],
      [SETTINGS.crl, earliestExpiryMs(lists)],
    ];
    return {
      pems,
      certificate: chain[0]!,
      trust: new ClientTrust(authorities, lists),
      expiries: expiries.filter(([, atMs]) => atMs !== Infinity),
    };
  }
}

interface Lapse {
  readonly part: Part;
  readonly cause: string;
  readonly isFatal: boolean;
}

function lapsesOf({ chain = [], authorities, lists }: Contents, nowMs: number): Lapse[] {
  const of = (part: Part, causes: string[], isFatal = true): Lapse[] =>
    causes.map((cause) => ({ part, cause, isFatal }));
  const lapses = of("cert", lapsedDates(chain, nowMs));
  if (authorities === undefined) return lapses;

  const roots = authorities.filter(({ subject, issuer }) => subject === issuer);
  if (roots.length === 0) {
    lapses.push(...of("ca", ["there is no root certificate; add the one that signed these"]));
  }
  // A bundle often keeps an authority that is no longer used.
  const hasLiveRoot = roots.some((root) => isInDate(root, nowMs));
  lapses.push(...of("ca", lapsedDates(authorities, nowMs), !hasLiveRoot));
  if (lists === undefined) return lapses;

  const causes = [...lapsedDates(lists, nowMs), ...missingLists(authorities, lists, nowMs)];
  return [...lapses, ...of("crl", causes)];
}

/** OpenSSL passes over a damaged CA, or a key of another type, in silence; so each is checked. */
function read(files: TlsFiles, fault: (part: Part, message: string) => StartupError): Contents {
  const readPart = <T>(part: Part, reader: (path: string) => T): T | undefined => {
    const path = files[part];
    try {
      return path === undefined ? undefined : reader(path);
    } catch (error) {
      throw error instanceof StartupError ? fault(part, error.message) : error;
    }
  };
  const chain = readPart("cert", (path) => readAll(path, CERTIFICATE));
  const key = readPart("key", (path): KeyObject => readAll(path, PRIVATE_KEY)[0]!);
  const authorities = readPart("ca", (path) => readAll(path, CERTIFICATE));
  const lists = readPart("crl", (path) => readAll(path, REVOCATION_LIST));
  if (chain && key && !chain[0]!.checkPrivateKey(key)) {
    throw fault("key", `${files.key} is not the key of the first certificate in ${files.cert}.`);
  }

  const pems = {
    cert: chain?.join(""),
    key: key?.export({ type: "pkcs8", format: "pem" }).toString(),
    ca: authorities?.map(String),
    crl: lists?.map(listPem),
  };
  const trials = {
    cert: { cert: pems.cert, key: pems.key },
    ca: { ca: pems.ca },
    crl: { ca: [], crl: pems.crl },
  };
  for (const part of ["cert", "ca", "crl"] as const) {
    try {
      if (files[part] !== undefined) createSecureContext(trials[part]);
    } catch (error) {
      throw fault(part, `TLS cannot use ${files[part]}: ${(error as Error).message}.`);
    }
  }
  return { chain, authorities, lists, pems };
}

function listPem({ raw }: RevocationList): string {
  const lines = raw.toString("base64").replace(/.{1,64}/g, "$&\n");
  return `-----BEGIN X509 CRL-----\n${lines}-----END X509 CRL-----\n`;
}
