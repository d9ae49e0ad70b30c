// The facts that a policy can name, as a condition's key or as a `${variable}`.
import type { Action, Identity } from "../access.ts";
import { Faults } from "../files/faults.ts";
import { CERTIFICATE_FIELDS } from "./certificate-facts.ts";
import { type Glob, type GlobPart, parseGlob } from "./glob.ts";

/** The namespace that a tenant stands for. A part that is unset matches whatever an ARN says. */
export interface AwsNamespace {
  readonly awsRegion?: string;
  readonly awsAccount?: string;
}

/** One question to a client's policies. */
export interface Request {
  readonly action: Action;
  readonly identity: Identity;
  /** Empty over HTTP. */
  readonly clientId: string;
  readonly namespace: AwsNamespace;
}

export interface Key {
  /** Only a key of the kind "text" can be a variable. */
  readonly kind: "text" | "list" | "time" | "topic";
  /** What all its values look like, and the same in words. */
  readonly shape?: readonly [RegExp, string];
  /** Empty if the request does not have the key. */
  values(request: Request): readonly string[];
}

export type Fault = (cause: string) => Error;

const BOOLEAN = [/^(true|false)$/, '"true" or "false"'] as const;

function single(read: (request: Request) => string | undefined, rest?: Partial<Key>): Key {
  const values = (request: Request): string[] => {
    const value = read(request);
    return value ? [value] : [];
  };
  return { kind: "text", values, ...rest };
}

/** Without the registry a user stands for a thing. A name that the client chose would prove nothing. */
const THING_NAME = single(({ identity }) => identity.thing?.name ?? identity.username);

const KEYS = new Map<string, Key>(
  Object.entries({
    "iot:ClientId": single(({ clientId }) => clientId),
    "iot:DomainName": single(({ identity }) => identity.connection?.domain),
    "iot:ConnectAttributes": {
      kind: "list",
      shape: [/^(PersistentConnect|LastWill)$/, '"PersistentConnect" or "LastWill"'],
      values: connectAttributes,
    },
    "iot:LastWillTopic": single(
      ({ action, identity }) => (action === "connect" ? identity.connection?.willTopic : undefined),
      { kind: "topic" },
    ),
    "iot:Connection.Thing.ThingName": THING_NAME,
    // The spelling of some examples in AWS's guide.
    "iot:Thing.ThingName": THING_NAME,
    "iot:Connection.Thing.ThingTypeName": single(({ identity }) => identity.thing?.type),
    // Policies rely on this to keep a device from taking another's client id.
    "iot:Connection.Thing.IsAttached": single(
      ({ identity, clientId }) => String(identity.thing?.name === clientId),
      { shape: BOOLEAN },
    ),
    "iot:CertificateId": single(({ identity }) => identity.certificate?.id?.[0], {
      shape: [/^[\da-f]{64}$/, "64 hexadecimal digits, in lower case"],
    }),
    "iot:Certificate.AvailableKeys": { kind: "list", values: availableKeys },
    "aws:SourceIp": single(({ identity }) => identity.connection?.address, {
      shape: [/^[\da-f.:]+$/, "one address; for a range, use IpAddress"],
    }),
    "aws:SecureTransport": single(
      ({ identity: { connection } }) => connection && String(connection.isSecure === true),
      { shape: BOOLEAN },
    ),
    "aws:CurrentTime": single(() => new Date(nowSeconds() * 1000).toISOString(), { kind: "time" }),
    "aws:EpochTime": single(() => String(nowSeconds()), { kind: "time" }),
  } satisfies Record<string, Key>).map(([name, key]) => [name.toLowerCase(), key]),
);

const ATTRIBUTE = /^iot:Connection\.Thing\.Attributes\[([^\]\s]+)\]$/i;
const CERTIFICATE_FIELD = /^iot:certificate\.(.+?)(?:\.(list|[1-5]))?$/;

const SERVICES_LACKED: readonly [RegExp, string][] = [
  [/^cognito-identity\.amazonaws\.com:/i, "Amazon Cognito"],
  [/^aws:(SourceVpc|VpcSourceIp|Vpce)/i, "Amazon VPC endpoints"],
  [/^credentials-iot:/i, "AWS IoT's credential provider"],
  [/^aws:(Principal|user|Federated|MultiFactor|Token|SourceIdentity)/i, "AWS IAM identities"],
  [/^aws:(ResourceTag|RequestTag|TagKeys)/i, "AWS resource tags"],
  [/^aws:Source(Arn|Account)/i, "calls from other AWS services"],
];

/** `written` is how the policy has it, for the message. */
export function parseKey(name: string, written: string, fault: Fault): Key {
  const key = KEYS.get(name.toLowerCase()) ?? attributeKey(name) ?? certificateKey(name);
  if (key !== undefined) return key;
  const service = SERVICES_LACKED.find(([sign]) => sign.test(name))?.[1];
  const what = written === name ? "condition key" : "variable";
  const cause = service
    ? `needs ${service}, which Dunlin does not have`
    : `is not a ${what} that Dunlin supports`;
  throw fault(`${JSON.stringify(written)} ${cause}`);
}

function attributeKey(text: string): Key | undefined {
  const name = ATTRIBUTE.exec(text)?.[1];
  if (name === undefined) return undefined;
  const folded = name.toLowerCase();
  return single(({ identity }) => {
    const attributes = identity.thing?.attributes ?? {};
    if (Object.hasOwn(attributes, name)) return attributes[name];
    // To IAM, a key's name has no case.
    return Object.entries(attributes).find(([each]) => each.toLowerCase() === folded)?.[1];
  });
}

function certificateKey(text: string): Key | undefined {
  const [, field = "", suffix = "1"] = CERTIFICATE_FIELD.exec(text.toLowerCase()) ?? [];
  const fact = [...CERTIFICATE_FIELDS].find(([name]) => name.toLowerCase() === field)?.[1];
  if (fact === undefined) return undefined;
  const values = ({ identity }: Request): readonly string[] => certificateValues(identity, fact);
  if (suffix === "list") return { kind: "list", values };
  return single((request) => values(request)[Number(suffix) - 1]);
}

function certificateValues({ certificate, commonName }: Identity, fact: string): readonly string[] {
  // A session that release 0.1 stored has only this.
  if (certificate === undefined && fact === "subject.CN" && commonName) return [commonName];
  return certificate?.[fact] ?? [];
}

function availableKeys({ identity }: Request): string[] {
  return [...CERTIFICATE_FIELDS]
    .filter(([, fact]) => certificateValues(identity, fact).length > 0)
    .map(([name]) => `iot:Certificate.${name}`);
}

function connectAttributes({ action, identity: { connection } }: Request): string[] {
  if (action !== "connect" || connection === undefined) return [];
  return [
    ...(connection.isPersistent ? ["PersistentConnect"] : []),
    ...(connection.willTopic === undefined ? [] : ["LastWill"]),
  ];
}

function nowSeconds(): number {
  return Math.floor(Date.now() / 1000);
}

export const VARIABLE = /(\$\{[^}]*\}?)/;
/** `${name}` or `${name, 'default'}`. */
const VARIABLE_PARTS = /^\$\{([^,]*?)(?:\s*,\s*'(.*)'\s*)?\}$/s;

/** Text with variables. `parseLiteral` reads what lies between them. */
export function parseTemplate(
  text: string,
  fault: Fault,
  parseLiteral: (text: string) => Glob<Request> = parseGlob,
): Glob<Request> {
  const faults = new Faults();
  const parts = text.split(VARIABLE).flatMap((part, index): Glob<Request> => {
    if (index % 2 === 0) return parseLiteral(part);
    return faults.attempt(() => [parseVariable(part, fault)]) ?? [];
  });
  faults.throwIfAny();
  return parts;
}

function parseVariable(written: string, fault: Fault): GlobPart<Request> {
  const [, name = "", fallback] = VARIABLE_PARTS.exec(written) ?? [];
  if (["*", "?", "$"].includes(name)) return name;
  const key = parseKey(name, written, fault);
  if (key.kind !== "text") {
    throw fault(`${JSON.stringify(written)} can only be a condition's key, not a variable`);
  }
  const isOfCertificate = CERTIFICATE_FIELD.test(name.toLowerCase());
  return (request) => {
    const [value = fallback] = key.values(request);
    // As on AWS, a certificate for the name "+" does not earn a filter with that wildcard.
    const isWildcard =
      isOfCertificate && request.action === "subscribe" && /[+#]/.test(value ?? "");
    return isWildcard ? undefined : value;
  };
}
