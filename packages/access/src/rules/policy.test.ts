import { expect, test } from "vitest";
import type { Action } from "../access.ts";
import { parsePolicyFile } from "./policy-file.ts";
import { Policy, policyPermits } from "./policy.ts";

const ARN = "arn:aws:iot:eu-west-1:012345678901";

const parse = (Statement: unknown) =>
  parsePolicyFile({
    path: "p.json",
    text: JSON.stringify({ Version: "2012-10-17", Statement }, undefined, "\t"),
  });
const allow = (Action: unknown, Resource: unknown) => ({ Effect: "Allow", Action, Resource });

function permits(statement: unknown, clientId = "c", namespace = {}) {
  const identity = { tenant: "t", username: "lamp", commonName: "cn" };
  return policyPermits([new Policy(parse(statement).rules)], identity, clientId, namespace);
}

const cases: [string, string, string, Action, string, boolean][] = [
  ["* crosses levels", "iot:Publish", "topic/a/*", "publish", "a/b/c", true],
  ["? is one character", "iot:Publish", "topic/a?", "publish", "abc", false],
  ["+ is literal", "iot:Subscribe", "topicfilter/a/+", "subscribe", "a/b", false],
  ["and so matches +", "iot:Subscribe", "topicfilter/a/+", "subscribe", "a/+", true],
  ["a topic is not a filter", "iot:*", "topic/*", "subscribe", "a", false],
  ["a group is part of the filter", "iot:*", "topicfilter/a", "subscribe", "$share/g/a", false],
  ["publishing is not retaining", "iot:Publish", "*", "retain", "a", false],
  ["actions have no case", "IOT:retain*", "topic*", "retain", "a", true],
  ["the client id", "iot:Receive", "topic/${iot:ClientId}/*", "receive", "c/a", true],
  [
    "the thing is the user",
    "iot:*",
    "client/${iot:Connection.Thing.ThingName}",
    "connect",
    "lamp",
    true,
  ],
  ["not the client id", "iot:*", "client/${iot:Connection.Thing.ThingName}", "connect", "c", false],
  [
    "the common name",
    "iot:*",
    "topic/${iot:Certificate.Subject.CommonName}",
    "publish",
    "cn",
    true,
  ],
  ["${*} is a star", "iot:*", "topic/${*}", "publish", "a", false],
  ["a name may have colons", "iot:*", "topic/a:b", "publish", "a:b", true],
];
test.for(cases)("%s", ([, name, resource, action, subject, expected]) => {
  expect(permits(allow(name, `${ARN}:${resource}`)).allows(action, subject)).toBe(expected);
});

test("a variable's value is never a wildcard, and one with no value matches nothing", () => {
  const statement = allow("iot:Publish", `${ARN}:topic/a/\${iot:ClientId}`);
  expect(permits(statement, "*").allows("publish", "a/b")).toBe(false);
  expect(permits(statement, "*").allows("publish", "a/*")).toBe(true);
  expect(permits(statement, "").allows("publish", "a/")).toBe(false);
});

test("a denial wins, and is named with its line", () => {
  const deny = { ...allow("iot:Receive", `${ARN}:topic/vault/*`), Effect: "Deny" };
  const both = permits([allow(["iot:Connect", "iot:Receive"], ["*"]), deny]);
  expect(both.allows("receive", "a")).toBe(true);
  expect(both.explain("receive", "vault/a")).toMatchObject({
    isAllowed: false,
    rule: `p.json:17: Deny iot:Receive on ${ARN}:topic/vault/*`,
  });
});

test("a tenant that names its account and region takes only their resources", () => {
  const allows = (awsRegion: string, awsAccount: string) =>
    permits(allow("*", `${ARN}:*`), "c", { awsRegion, awsAccount }).allows("publish", "a");
  expect(allows("eu-west-1", "012345678901")).toBe(true);
  expect(allows("eu-west-1", "999999999999")).toBe(false);
  expect(allows("us-east-1", "012345678901")).toBe(false);
});

test("a check looks only at the rules that share its beginning", () => {
  const arns = Array.from({ length: 500 }, (_, index) => `${ARN}:topic/site/${index}/*`);
  const policy = new Policy(parse(allow("iot:Publish", arns)).rules);
  expect(policy.candidates("topic/site/77/a")).toHaveLength(1);
});

test("an action that is not MQTT's is warned about", () => {
  expect(parse(allow("iot:GetThingShadow", `${ARN}:thing/a`))).toEqual({
    rules: [],
    warnings: ['p.json:5: "iot:GetThingShadow" is not an MQTT action, and has no effect.'],
  });
});

test.for([
  [{ ...allow("*", "*"), Conditions: {} }, 'p.json:7: "Conditions" is not a key'],
  [{ ...allow("*", "*"), NotAction: "a" }, 'p.json:7: give "Action" or "NotAction", not both'],
  [{ ...allow("*", "*"), Principal: "*" }, 'p.json:7: "Principal" needs AWS IAM identities'],
  [allow("*", `${ARN}:topic/\${iot:Client}`), 'p.json:6: "${iot:Client}" is not a variable'],
  [allow("*", "topic/a"), 'p.json:6: "topic/a" must be "*" or like arn:aws:iot:'],
  [{ ...allow("*", "*"), Effect: "deny" }, 'p.json:4: "Effect" must be "Allow" or "Deny".'],
  [allow("*", undefined), 'p.json:3: "Resource" must be given'],
] as const)("%j is refused", ([statement, message]) => {
  expect(() => parse(statement)).toThrow(message);
});

const deny = (Action: unknown, Resource: unknown) => ({ Effect: "Deny", Action, Resource });

test.for([
  "iot:Pubish",
  "iot:Write",
  "iot:Pubish*",
  "Publish",
  "iot.Publish",
  "iot: Publish",
  "lot:Publish",
  "mqtt:*",
  "iotevents:Publish",
  "iot:Publish, iot:Receive",
  "“iot:Publish”",
])("the action %j is a fault in a Deny, and a warning in an Allow", (name) => {
  expect(() => parse(deny(["iot:Receive", name], "*"))).toThrow(
    /^p.json:7: .* this Deny would not apply/,
  );
  expect(parse(allow(name, "*"))).toMatchObject({ rules: [], warnings: { length: 1 } });
});

test.for([
  "iot:UpdateThingShadow",
  "iot:Get*",
  "iot:AssumeRoleWithCertificate",
  "greengrass:*",
  "sns:Publish",
])("a Deny of %s, which AWS has, is only warned about", (name) =>
  expect(parse(deny(name, "*")).warnings).toEqual([expect.stringContaining("not an MQTT action")]),
);

test.for<[string | string[], string, string]>([
  ["iot:Publish", "topics/a", "is not a topic/NAME resource"],
  ["iot:Publish", "Topic/a", "is not a topic/NAME resource"],
  ["iot:Publish", "topic", "is not a topic/NAME resource"],
  ["iot:Publish", "a/*", "is not a topic/NAME resource"],
  ["iot:Publish", "topicfilter/a", "is not a topic/NAME resource"],
  ["iot:Connect", "thing/a", "is not a client/NAME resource"],
  ["iot:*", "topic-filter/a", "is not a client/NAME or topic/NAME or topicfilter/NAME resource"],
  [["iot:Receive", "iot:Subscribe"], "topic/a", "has no topicfilter/NAME resource"],
  ["iot:Publish", "topic/", "no name follows"],
  ["iot:Publish", "topic/a/#", 'no topic has a "+" or "#"'],
  ["iot:*", "topic/+/a", 'no topic has a "+" or "#"'],
  ["iot:Publish", "topic/a ", "a stray space"],
  ["iot:Publish", "topic/a\u00a0b", "no-break space"],
  ["iot:Publish", "topic/{iot:ClientId}", "write a variable as"],
  ["iot:Publish", "topic/{{ site }}/*", "placeholder"],
  ["iot:Publish", `topic/a,${ARN}:topic/b`, "each ARN must be a string of its own"],
])("a Deny of %j on %j is refused", ([action, resource, message]) => {
  expect(() => parse(deny(action, `${ARN}:${resource}`))).toThrow(message);
});

test.for<[string, string, Action, string]>([
  ["iot:Subscribe", "topicfilter/a/#", "subscribe", "a/#"],
  ["iot:*", "topic/a/${iot:ClientId}", "publish", "a/c"],
  ["iot:Publish", "*/a", "publish", "a"],
  ["iot:Publish", "top?c*", "publish", "a"],
  ["iot:Connect", "client/?", "connect", "c"],
])("a Deny of %s on %s applies", ([name, resource, action, subject]) => {
  const both = permits([allow("*", "*"), deny(name, `${ARN}:${resource}`)]);
  expect(both.allows(action, subject)).toBe(false);
});

test("a Deny of everything on a thing is only warned about", () => {
  expect(parse(deny("iot:*", `${ARN}:thing/a`)).warnings).toHaveLength(1);
});

test.for([
  ["REGION:ACCOUNT", false],
  ["eu-wset-1:12345678901", false],
  ["us-east-1:012345678901", true],
] as const)("a Deny in %s spares a tenant only if it names another", ([place, isAllowed]) => {
  const statements = [allow("*", "*"), deny("*", `arn:aws:iot:${place}:topic/a`)];
  const namespace = { awsRegion: "eu-west-1", awsAccount: "012345678901" };
  expect(permits(statements, "c", namespace).allows("publish", "a")).toBe(isAllowed);
});

test("what the aws command prints is read as it is", () => {
  const read = (value: unknown) =>
    parsePolicyFile({ path: "p.json", text: JSON.stringify(value, undefined, 4) });
  const document = (action: string) =>
    JSON.stringify({ Version: "2012-10-17", Statement: [deny(action, "*")] }, undefined, 2);
  const facts = { policyName: "p", policyArn: `${ARN}:policy/p` };
  const policyDocument = document("iot:Publish");
  for (const output of [
    { ...facts, policyDocument, defaultVersionId: "1", creationDate: 1.5 },
    { ...facts, policyDocument, policyVersionId: "2", isDefaultVersion: false },
    policyDocument,
  ]) {
    expect(read(output).rules).toMatchObject([{ isAllowed: false, actions: ["publish"] }]);
  }
  expect(() => read({ ...facts, policyDocument: document("iot:Pubish") })).toThrow("p.json:4: ");
});

test.for([
  ["\n", "p.json:1: the file is empty"],
  [
    '{"Version": "2012-10-17",\n"Statement": [],\n"Statement": []}',
    "p.json:3: this key is on line 2 too",
  ],
  ['{"Version": "2012-10-17",\n“Statement”: []}', 'p.json:2: "“Statement”" is not a key'],
  ['{"Version": "2012-10-17", "Statement": [', "p.json:1: this is not valid JSON"],
])("the file %j is refused", ([text, message]) => {
  expect(() => parsePolicyFile({ path: "p.json", text: text! })).toThrow(message);
});
