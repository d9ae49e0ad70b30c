import { afterEach, describe, expect, test, vi } from "vitest";
import type { Action, ConnectionFacts, Identity } from "../access.ts";
import { PolicyAlarm } from "./policy-alarm.ts";
import { parsePolicyFile } from "./policy-file.ts";
import { Policy, policyPermits } from "./policy.ts";

const ARN = "arn:aws:iot:eu-west-1:012345678901";
const attribute = (name: string) => `iot:Connection.Thing.Attributes[${name}]`;
const [SITE, FLOOR, MISSING] = [attribute("site"), attribute("floor"), attribute("none")];
const UNITS = "iot:Certificate.Subject.OrganizationalUnit.List";
const NO_TITLES = "iot:Certificate.Subject.Title.List";

const PUMP: Identity = {
  tenant: "t",
  username: "pump",
  thing: {
    name: "pump",
    type: "Pump",
    attributes: {
      site: "Oslo",
      floor: "10",
      star: "*",
      made: "2024-03-01",
      on: "TRUE",
      owner: `${ARN}:thing/a:b`,
      blob: "AQI=",
    },
  },
  certificate: { id: ["ab".repeat(32)], "subject.CN": ["+"], "subject.OU": ["north", "lab"] },
  connection: { address: "192.0.2.7", domain: "iot.example.com", isSecure: true },
};

const textOf = (Statement: unknown) =>
  JSON.stringify({ Version: "2012-10-17", Statement }, undefined, 1);
const policyOf = (statements: unknown) =>
  new Policy(parsePolicyFile({ path: "p.json", text: textOf(statements) }).rules);
const permits = (statements: unknown, identity = PUMP, clientId = "pump") =>
  policyPermits([policyOf(statements)], identity, clientId, {});
const ALLOW = { Effect: "Allow", Action: "iot:*", Resource: "*" };
const DENY = { ...ALLOW, Effect: "Deny" };

/** Also checks that a Deny applies just when an Allow does. */
function holds(Condition: object, identity = PUMP, action: Action = "publish", clientId = "pump") {
  const isGranted = permits({ ...ALLOW, Condition }, identity, clientId).allows(action, "a");
  const isSpared = permits([ALLOW, { ...DENY, Condition }], identity, clientId).allows(action, "a");
  expect(isSpared).toBe(!isGranted);
  return isGranted;
}

afterEach(() => void vi.useRealTimers());

// prettier-ignore
test.for<[string, string, unknown, boolean]>([
  ["StringEquals", SITE, ["Bergen", "Oslo"], true],
  ["StringEquals", SITE, "oslo", false],
  ["StringEquals", SITE, "O*", false],
  ["StringEquals", SITE, [], false],
  ["StringEquals", "IOT:connection.thing.attributes[SITE]", "Oslo", true],
  ["StringNotEquals", SITE, ["Bergen", "Oslo"], false],
  ["StringNotEquals", SITE, ["Bergen", "Bodø"], true],
  ["StringEqualsIgnoreCase", SITE, "OSLO", true],
  ["StringEqualsIgnoreCase", "iot:ClientId", "${iot:Connection.Thing.ThingTypeName}", true],
  ["StringNotEqualsIgnoreCase", SITE, "OSLO", false],
  ["StringLike", SITE, "O?l*", true],
  ["StringLike", SITE, `\${${attribute("star")}}`, false],
  ["StringNotLike", "iot:DomainName", "*.example.com", false],
  ["NumericEquals", FLOOR, 10.0, true],
  ["NumericNotEquals", FLOOR, "10.0", false],
  ["NumericLessThan", FLOOR, 9, false],
  ["NumericLessThan", FLOOR, 10, false],
  ["NumericLessThanEquals", FLOOR, 10, true],
  ["NumericGreaterThan", FLOOR, 9, true],
  ["NumericGreaterThanEquals", FLOOR, 11, false],
  ["NumericGreaterThan", SITE, -1, false],
  ["DateEquals", attribute("made"), "2024-03-01T01:00:00+01:00", true],
  ["DateNotEquals", attribute("made"), "2024-03-01T00:00", false],
  ["DateLessThan", attribute("made"), 1709251201, true],
  ["DateGreaterThan", "aws:CurrentTime", "2020-01-01T00:00:00Z", true],
  ["NumericLessThan", "aws:EpochTime", 1600000000, false],
  ["Bool", attribute("on"), true, true],
  ["Bool", "aws:SecureTransport", "false", false],
  ["BinaryEquals", attribute("blob"), "AQI=", true],
  ["IpAddress", "aws:SourceIp", "192.0.2.0/24", true],
  ["IpAddress", "aws:SourceIp", "192.0.2.6", false],
  ["IpAddress", "aws:SourceIp", "::/0", false],
  ["NotIpAddress", "aws:SourceIp", ["10.0.0.0/8", "192.0.2.200/24"], false],
  ["ArnLike", attribute("owner"), "arn:aws:iot:*:*:thing/a:*", true],
  ["ArnEquals", attribute("owner"), "arn:*:*:012345678901:*:b", false],
  ["ArnNotLike", SITE, "*:*:*:*:*:*", true],
  ["Null", SITE, false, true],
  ["Null", SITE, true, false],

  // A key that the request does not have.
  ["Null", MISSING, true, true],
  ["Null", attribute("constructor"), true, true],
  ["StringEquals", MISSING, "", false],
  ["StringLike", MISSING, "*", false],
  ["Bool", MISSING, false, false],
  ["StringNotEquals", MISSING, "a", true],
  ["NotIpAddress", MISSING, "10.0.0.0/8", true],
  ["StringEqualsIfExists", MISSING, "a", true],
  ["StringEqualsIfExists", SITE, "a", false],
  ["StringNotEqualsIfExists", MISSING, "a", true],
  ["ForAllValues:StringEquals", NO_TITLES, "a", true],
  ["ForAnyValue:StringEquals", NO_TITLES, "a", false],
  ["ForAnyValue:StringNotEquals", NO_TITLES, "a", false],

  // A variable with no value.
  ["StringEquals", SITE, `Oslo\${${MISSING}}`, false],
  ["StringEquals", SITE, [`\${${MISSING}}`, "Oslo"], true],
  ["StringNotEquals", SITE, `Oslo\${${MISSING}}`, true],
  ["StringEquals", SITE, `\${${MISSING}, 'Oslo'}`, true],
  ["StringEquals", SITE, `\${${SITE}, 'Bergen'}`, true],

  // A key with several values.
  ["ForAllValues:StringEquals", UNITS, ["lab", "north", "south"], true],
  ["ForAllValues:StringEquals", UNITS, "lab", false],
  ["ForAllValues:StringNotEquals", UNITS, "lab", false],
  ["ForAnyValue:StringEquals", UNITS, "lab", true],
  ["ForAnyValue:StringNotEquals", UNITS, "lab", true],
  ["ForAnyValue:StringNotLike", UNITS, ["l*", "n*"], false],
  ["StringEquals", "iot:Certificate.Subject.OrganizationalUnit", "lab", false],
  ["StringEquals", "iot:Certificate.Subject.OrganizationalUnit.2", "lab", true],
  ["Null", "iot:Certificate.Subject.OrganizationalUnit.3", true, true],
  ["ForAnyValue:StringEquals", "iot:Certificate.AvailableKeys", "iot:Certificate.Subject.CommonName", true],
  ["ForAnyValue:StringEquals", "iot:Certificate.AvailableKeys", "iot:Certificate.Subject.Title", false],
])("%s on %s with %j is %s", ([operator, key, value, expected]) => {
  expect(holds({ [operator]: { [key]: value } })).toBe(expected);
});

test("every operator and every key must hold, and a refusal names the one that does not", () => {
  const Condition = (floor: number) => ({
    Null: { [SITE]: false },
    StringEquals: { [SITE]: "Oslo", [FLOOR]: floor },
  });
  expect([holds(Condition(10)), holds(Condition(9))]).toEqual([true, false]);
  expect(permits({ ...ALLOW, Condition: Condition(9) }).explain("publish", "a").rule).toBe(
    `p.json:13: the condition StringEquals on ${FLOOR} does not hold`,
  );
});

test("a thing is attached only if it is registered, and connects under its own name", () => {
  const attached = { Bool: { "iot:Connection.Thing.IsAttached": "true" } };
  expect(holds(attached)).toBe(true);
  expect(holds(attached, PUMP, "connect", "valve")).toBe(false);
  expect(holds(attached, { tenant: "t", username: "pump" })).toBe(false);
});

test("CONNECT's attributes and its will's topic are keys of iot:Connect alone", () => {
  const by = (connection: ConnectionFacts) => ({ tenant: "t", connection });
  const kinds = [
    {},
    { isPersistent: true },
    { willTopic: "gone/pump" },
    { isPersistent: true, willTopic: "a" },
  ];
  const verdicts = (condition: object, action: Action = "connect") =>
    kinds.map((each) => Number(holds(condition, by(each), action))).join("");
  const attributes = (set: string, ...values: string[]) => ({
    [`${set}:StringEquals`]: { "iot:ConnectAttributes": values },
  });
  const will = { ArnEquals: { "iot:LastWillTopic": `${ARN}:topic/gone/\${iot:ClientId}` } };
  expect(verdicts(attributes("ForAllValues"))).toBe("1000");
  expect(verdicts(attributes("ForAllValues", "LastWill"))).toBe("1010");
  expect(verdicts(attributes("ForAnyValue", "PersistentConnect"))).toBe("0101");
  expect(verdicts(will)).toBe("0010");
  expect(verdicts(attributes("ForAnyValue", "LastWill"), "publish")).toBe("0000");
  expect(verdicts(will, "publish")).toBe("0000");
});

describe("a resource", () => {
  const topic = (name: string) => `${ARN}:topic/${name}`;

  test("takes the variables of a thing and a certificate", () => {
    const Resource = topic(
      `\${iot:Connection.Thing.ThingTypeName}/\${${SITE}}/\${iot:Thing.ThingName}/\${iot:CertificateId}`,
    );
    expect(
      permits({ ...ALLOW, Resource }).allows("publish", `Pump/Oslo/pump/${"ab".repeat(32)}`),
    ).toBe(true);
  });

  test("whose variable has no value matches nothing, in an Allow, a Deny or a NotResource", () => {
    const arn = topic(`\${${MISSING}}*`);
    const allows = (...statements: object[]) => permits(statements).allows("publish", "a");
    expect(allows({ ...ALLOW, Resource: arn })).toBe(false);
    expect(allows(ALLOW, { ...DENY, Resource: arn })).toBe(true);
    expect(allows(ALLOW, { Effect: "Deny", Action: "iot:*", NotResource: arn })).toBe(false);
  });

  test("gets no MQTT wildcard from a certificate", () => {
    const Resource = `${ARN}:topicfilter/to/\${iot:Certificate.Subject.CommonName}`;
    expect(permits({ ...ALLOW, Resource }).allows("subscribe", "to/+")).toBe(false);
  });

  test("or an action may be left out of a statement", () => {
    const some = permits({
      Effect: "Allow",
      NotAction: ["iot:Publish", "iot:Sub*"],
      NotResource: [topic("a/*"), topic("b")],
    });
    expect(["a/1", "b", "c"].map((name) => some.allows("receive", name))).toEqual([
      false,
      false,
      true,
    ]);
    expect([some.allows("connect", "b"), some.allows("publish", "c")]).toEqual([true, false]);
  });
});

test("a time that a condition names is announced when it comes, and at no other", () => {
  vi.useFakeTimers({ now: Date.parse("2030-01-01T00:00:00Z") });
  const policy = policyOf({
    ...ALLOW,
    Condition: { DateLessThanEquals: { "aws:CurrentTime": "2030-01-01T00:01:00Z" } },
  });
  const verdicts: boolean[] = [];
  const alarm = new PolicyAlarm(() =>
    verdicts.push(policyPermits([policy], PUMP, "pump", {}).allows("publish", "a")),
  );
  alarm.set(policy.changesAtMs);
  vi.advanceTimersByTime(600_000);
  alarm.close();
  expect(verdicts).toEqual([true, false]);
});

// prettier-ignore
test.for<[unknown, string]>([
  ["true", '"Condition" must hold keys and values'],
  [{ Bool: "true" }, '"Bool" must hold keys and values'],
  [{ StringEqual: { [SITE]: "a" } }, '"StringEqual" is not an operator'],
  [{ NullIfExists: { [SITE]: true } }, '"NullIfExists" is not an operator'],
  [{ StringEquals: { "iot:Connection.Thing.Name": "a" } }, "is not a condition key"],
  [{ StringEquals: { "iot:Certificate.Subject.Country.0": "a" } }, "is not a condition key"],
  [{ StringEquals: { "aws:SourceVpce": "a" } }, "needs Amazon VPC endpoints"],
  [{ StringEquals: { [SITE]: "${cognito-identity.amazonaws.com:sub}" } }, "needs Amazon Cognito"],
  [{ StringEquals: { [SITE]: `\${${UNITS}}` } }, "can only be a condition's key"],
  [{ StringEquals: { [SITE]: "${iot:ClientId" } }, "is not a variable"],
  [{ StringEquals: { [SITE]: [["a"]] } }, "must be a value, or a list of them"],
  [{ StringEquals: { "aws:SourceIp": "10.0.0.0/8" } }, "for a range, use IpAddress"],
  [{ "ForAnyValue:StringEquals": { "iot:ConnectAttributes": "Will" } }, 'is not "PersistentConnect" or'],
  [{ StringLike: { "aws:CurrentTime": "2030*" } }, "by a Date or Numeric operator"],
  [{ ArnLike: { "iot:LastWillTopic": `${ARN}:client/a` } }, "is not a topic/NAME resource"],
  [{ NumericEquals: { [FLOOR]: "1,5" } }, "is not a number"],
  [{ DateEquals: { [FLOOR]: "01/02/2030" } }, "is not a date"],
  [{ IpAddress: { "aws:SourceIp": "10.0.0.0/33" } }, "is not an address"],
  [{ Null: { [SITE]: "yes" } }, 'is not "true" or "false"'],
])("the condition %j is refused", ([Condition, message]) => {
  expect(() => policyOf({ ...ALLOW, Condition })).toThrow(message);
});

test.for<[object, string]>([
  [{ NotAction: "iot:Pubish", Resource: "*" }, "so this exception would not apply"],
  [{ Action: "iot:Publish", NotResource: `${ARN}:topic/a/#` }, "this exception on"],
  [{ Action: "iot:Publish", NotResource: `${ARN}:topics/a` }, "so this exception would not apply"],
  [
    { Action: "iot:Receive", Resource: "arn:aws:iotwireless:r:a:b" },
    "needs AWS's service iotwireless",
  ],
])("an Allow with %j is refused", ([fields, message]) => {
  expect(() => policyOf({ Effect: "Allow", ...fields })).toThrow(message);
});
