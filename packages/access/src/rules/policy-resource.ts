import type { Action } from "../access.ts";
import { IOT_RESOURCE_TYPES, SERVICES } from "./aws-names.ts";
import { ANY_RUN, type Glob, globMatches, parseGlob } from "./glob.ts";
import { type Fault, parseTemplate, type Request, VARIABLE } from "./policy-keys.ts";
import { findSlip, NAME_SLIPS, type Slip } from "./slips.ts";

/** What an ARN of a policy stands for. */
export interface Resource {
  readonly region: Glob;
  readonly account: Glob;
  /** Its type and name, as in `topic/sensors/*`. */
  readonly resource: Glob<Request>;
}

export const TYPES: Readonly<Record<Action, string>> = {
  connect: "client/",
  publish: "topic/",
  retain: "topic/",
  subscribe: "topicfilter/",
  receive: "topic/",
};

export const EVERYTHING: Resource = { region: [ANY_RUN], account: [ANY_RUN], resource: [ANY_RUN] };

export const REGION = /^[a-z]{2,4}(-[a-z]+)?-(central|(north|south)(east|west)?|east|west)-\d+$/;
export const ACCOUNT = /^\d{12}$/;

/** A "*" at the end stands for all the parts that would follow. */
const ARN = /^(?:\*|arn:[\w*-]+:iot:(?:\*|([\w*?-]*):(?:\*|([\w*?-]*):(.+))))$/s;

const DENIED_NAME_SLIPS: readonly Slip[] = [
  [/^$/, "no name follows the type"],
  [/arn:[\w-]+:iot:/, "each ARN must be a string of its own, in a list"],
  [/iot:(ClientId|Connection\.|Certificate\.)|%[cu](\/|$)/i, "write a variable as ${iot:ClientId}"],
  ...NAME_SLIPS,
];

/** `forbidder` names what the ARN is a part of, if that is there to forbid. It is then read strictly. */
export function parseResource(arn: string, forbidder: string | undefined, fault: Fault): Resource {
  const match = ARN.exec(arn);
  if (match === null) {
    const service = /^arn:[\w-]+:([\w-]+):/.exec(arn)?.[1] ?? "iot";
    if (service !== "iot" && SERVICES.includes(service)) {
      throw fault(
        `${JSON.stringify(arn)} needs AWS's service ${service}, which Dunlin does not have`,
      );
    }
    throw fault(`${JSON.stringify(arn)} must be "*" or like arn:aws:iot:REGION:ACCOUNT:topic/NAME`);
  }
  const [, region = "", account = "", name = "*"] = match;
  const resource = parseTemplate(name, fault);
  const slip = forbidder && deniedNameSlip(name);
  if (slip) throw fault(`this ${forbidder} on ${JSON.stringify(arn)} would not apply: ${slip}`);

  // Samples have "REGION" and the like. No tenant can, so a Deny with one is for all of them.
  const place = (text: string, shape: RegExp): Glob =>
    parseGlob(text === "" || (forbidder && !shape.test(text) && !/[*?]/.test(text)) ? "*" : text);
  return { region: place(region, REGION), account: place(account, ACCOUNT), resource };
}

/** `name` has its type before it, as in `topic/a/b`. */
export function covers(
  { region, account, resource }: Resource,
  name: string,
  request: Request,
): boolean {
  const { awsRegion, awsAccount } = request.namespace;
  return (
    (awsRegion === undefined || globMatches(region, awsRegion)) &&
    (awsAccount === undefined || globMatches(account, awsAccount)) &&
    globMatches(resource, name, request)
  );
}

function deniedNameSlip(resource: string): string | undefined {
  const text = resource.replace(new RegExp(VARIABLE, "g"), "x");
  if (/^topic\/.*[+#]/s.test(text)) {
    return 'no topic has a "+" or "#", and the wildcard of a policy is "*"';
  }
  return findSlip(DENIED_NAME_SLIPS, text.slice(text.indexOf("/") + 1));
}

/** Whether some name of a type, such as "topic/", could match. */
export function canBeOfType({ resource }: Resource, type: string): boolean {
  let start = "";
  for (const part of resource) {
    if (part === ANY_RUN || typeof part === "function" || start.length >= type.length) {
      return globMatches(parseGlob(`${start.slice(0, type.length)}*`), type);
    }
    start += typeof part === "string" ? part : "?";
  }
  return start.length > type.length && globMatches(parseGlob(start.slice(0, type.length)), type);
}

/** Whether it is of a type that AWS has and MQTT does not use, such as a thing. */
export function isOfOtherType(resource: Resource): boolean {
  const served = Object.values(TYPES);
  return IOT_RESOURCE_TYPES.some(
    (type) => !served.includes(`${type}/`) && canBeOfType(resource, `${type}/`),
  );
}
