import { holdsPlaceholder, PLACEHOLDER_ADVICE, readTlsFiles } from "@dunlin/access";
import type { ClientTls, ConnectorRoutes } from "./connector.ts";
import type { Fields } from "./fields.ts";

type Type = ConnectorRoutes["type"];

const SCHEMES: Record<Type, readonly [plain: string, secure: string]> = {
  nats: ["nats:", "tls:"],
  webhook: ["http:", "https:"],
  mqtt: ["mqtt:", "mqtts:"],
};

export interface Address {
  readonly url: string;
  readonly address: string;
  readonly username: string | undefined;
  readonly password: string | undefined;
  readonly tls: ClientTls | undefined;
}

/** Where the far side is, and who we are to it. */
export function readAddress(fields: Fields, type: Type): Address {
  const urls = readUrls(fields, type);
  const login = readLogin(fields, urls);
  for (const url of urls) url.username = url.password = "";

  const [plain, secure] = SCHEMES[type];
  const tlsKey = ["tls-ca", "tls-cert", "tls-key"].find((key) => fields.has(key));
  // A nats:// connection turns to TLS after the server's greeting.
  if (tlsKey !== undefined && type !== "nats" && urls[0]?.protocol === plain) {
    fields.fault(tlsKey, `needs a "url" that starts with ${secure}//`);
  }
  const tls = readTls(fields);
  const isSecure = tlsKey !== undefined || urls.some(({ protocol }) => protocol === secure);
  return {
    url: urls.join(),
    address: urls.map(({ protocol, host }) => `${protocol}//${host}`).join(),
    ...login,
    tls: isSecure ? tls : undefined,
  };
}

function readUrls(fields: Fields, type: Type): URL[] {
  const fault = (cause: string): URL[] => fields.fault("url", cause) ?? [];
  const text = fields.text("url");
  if (text === undefined) return fields.has("url") ? [] : fault("is missing");
  const urls: URL[] = [];
  for (const each of type === "nats" ? text.split(/, *(?=\w+:\/\/)/) : [text]) {
    if (holdsPlaceholder(each)) return fault(PLACEHOLDER_ADVICE);
    const url = /\s/.test(each) ? null : URL.parse(each);
    if (!url?.hostname || !SCHEMES[type].includes(url.protocol)) {
      return fault(`must be ${SCHEMES[type].map((scheme) => `${scheme}//HOST:PORT`).join(" or ")}`);
    }
    // An unescaped "/", "?" or "#" in a password would otherwise make a host of the user's name.
    if (url.hash !== "" || (type !== "webhook" && (url.pathname.length > 1 || url.search !== ""))) {
      return fault('has more than an address; in a password, write "/" as %2F and "#" as %23');
    }
    urls.push(url);
  }
  return urls;
}

function readLogin(fields: Fields, urls: readonly URL[]): Pick<Address, "username" | "password"> {
  const login = { username: fields.text("username"), password: fields.secret("password") };
  const passwordKey = fields.keyOfSecret("password");
  const url = urls.find(({ username }) => username !== "");
  if (url === undefined) {
    if (passwordKey && !fields.has("username")) fields.fault(passwordKey, 'needs a "username"');
    return login;
  }
  if (fields.has("username") || (passwordKey && url.password !== "")) {
    fields.fault("url", 'has a login, and so do "username" or "password"; keep one');
  }
  try {
    const password = decodeURIComponent(url.password) || login.password;
    return { username: decodeURIComponent(url.username), password };
  } catch {
    fields.fault("url", 'has a "%" in its login, which must be written %25');
    return login;
  }
}

function readTls(fields: Fields): ClientTls {
  const [ca, cert, key] = ["tls-ca", "tls-cert", "tls-key"].map((name) => fields.path(name));
  if (fields.has("tls-cert") !== fields.has("tls-key")) {
    const [given, missing] = fields.has("tls-key") ? ["key", "cert"] : ["cert", "key"];
    fields.fault(`tls-${given}`, `needs a "tls-${missing}"`);
  }
  const trusted = ca && fields.open("tls-ca", () => readTlsFiles({ ca }));
  const own = cert && key && fields.open("tls-cert", () => readTlsFiles({ cert, key }));
  return { ...(trusted && { ca: trusted.ca }), ...(own && { cert: own.cert, key: own.key }) };
}
