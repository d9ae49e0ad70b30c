import { z } from "zod";
import type { Action, Verdict } from "../access.ts";
import { checkShape, type DocumentNode, lineOf, parseDocument } from "../files/document.ts";
import { faultAt, refuseEmpty, type TextFile } from "../files/text-file.ts";
import { IOT_ACTIONS, SERVICES } from "./aws-names.ts";
import { globMatches, parseGlob } from "./glob.ts";
import {
  canBeOfType,
  isOfOtherType,
  parseResource,
  type Resource,
  TYPES,
} from "./policy-resource.ts";

/** One resource of one statement of an AWS IoT policy document. */
export interface PolicyRule extends Verdict, Resource {
  readonly actions: readonly Action[];
}

export interface PolicyFile {
  readonly rules: readonly PolicyRule[];
  /** What has no effect here, and cannot make the policy grant more than was meant. */
  readonly warnings: readonly string[];
}

const ACTIONS: Readonly<Record<Action, string>> = {
  connect: "iot:Connect",
  publish: "iot:Publish",
  retain: "iot:RetainPublish",
  subscribe: "iot:Subscribe",
  receive: "iot:Receive",
};

function oneOrMany<T>(item: z.ZodType<T>): z.ZodType<T[]> {
  return z.preprocess((value) => [value].flat(), z.array(item));
}

const texts = oneOrMany(z.string().min(1, "must not be empty")).refine(
  (list) => list.length > 0,
  "must not be empty",
);
const statement = z.strictObject({
  Sid: z.string().optional(),
  Effect: z.enum(["Allow", "Deny"], 'must be "Allow" or "Deny"'),
  Action: texts,
  Resource: texts,
});
const policy = z.strictObject({
  Version: z.literal("2012-10-17", 'must be "2012-10-17"'),
  Id: z.string().optional(),
  Statement: oneOrMany(statement),
});

/** An action or a resource of a statement. */
interface Item {
  readonly text: string;
  readonly line: number;
}

/** A condition, a variable or a key that we do not implement is refused: ignoring it could grant. */
export function parsePolicyFile(file: TextFile): PolicyFile {
  refuseEmpty(file, 'to allow nothing, write {"Version": "2012-10-17", "Statement": []}');
  const root = unwrap(file, parseDocument(file));
  const reader = new StatementReader(file.path);
  for (const [index, each] of checkShape(file, root, policy).Statement.entries()) {
    const itemsOf = (key: "Action" | "Resource"): Item[] =>
      each[key].map((text, item) => ({
        text,
        line: lineOf(root, ["Statement", index, key, item]),
      }));
    reader.read(each.Effect, itemsOf("Action"), itemsOf("Resource"));
  }
  return { rules: reader.rules, warnings: reader.warnings };
}

/** `aws iot get-policy` prints the document as a string: beside other facts or, with --query, alone. */
function unwrap(file: TextFile, root: DocumentNode): DocumentNode {
  const wrapped = root.entries?.has("Statement") ? undefined : root.entries?.get("policyDocument");
  const node = wrapped?.node ?? root;
  const { text, line } = node;
  return text?.trimStart().startsWith("{") ? parseDocument({ path: file.path, text }, line) : node;
}

/** A part of a statement that can have no effect is a warning in an Allow, and a fault in a Deny. */
class StatementReader {
  readonly rules: PolicyRule[] = [];
  readonly warnings: string[] = [];

  constructor(private readonly path: string) {}

  read(effect: "Allow" | "Deny", names: readonly Item[], arns: readonly Item[]): void {
    const isDeny = effect === "Deny";
    const idle = ({ text, line }: Item, cause: string, isFault: boolean): void => {
      const what = `${JSON.stringify(text)} ${cause}`;
      if (isFault) throw faultAt(this.path, line, `${what}, so this Deny would not apply`);
      this.warnings.push(`${this.path}:${line}: ${what}, and has no effect.`);
    };

    for (const name of names.filter(({ text }) => actionsNamed(text).length === 0)) {
      if (isAwsAction(name.text)) idle(name, "is not an MQTT action", false);
      else idle(name, `is not an action of AWS's, such as ${ACTIONS.publish}`, isDeny);
    }
    const actions = [...new Set(names.flatMap(({ text }) => actionsNamed(text)))];
    if (actions.length === 0) return;

    const summary = `${effect} ${names.map(({ text }) => text).join(", ")}`;
    const isOnlyMqtt = names.every(
      ({ text }) => !text.includes("*") && actionsNamed(text).length > 0,
    );
    const rules = arns.map((arn): PolicyRule => {
      const resource = parseResource(arn.text, isDeny, (cause) =>
        faultAt(this.path, arn.line, cause),
      );
      if (!actions.some((action) => canBeOfType(resource, TYPES[action]))) {
        const isForOthers = !isOnlyMqtt && isOfOtherType(resource);
        idle(arn, `is not a ${typesOf(actions)} resource`, isDeny && !isForOthers);
      }
      const rule = `${this.path}:${arn.line}: ${summary} on ${arn.text}`;
      return { isAllowed: !isDeny, rule, actions, ...resource };
    });

    for (const name of names) {
      const named = actionsNamed(name.text);
      // "iot:*" on a thing is meant for other actions, and its resource has had a warning.
      if (named.length === 0 || named.length === Object.keys(ACTIONS).length) continue;
      if (named.some((action) => rules.some((rule) => canBeOfType(rule, TYPES[action])))) continue;
      idle(name, `has no ${typesOf(named)} resource in its statement`, isDeny);
    }
    for (const rule of rules) this.rules.push(rule);
  }
}

function typesOf(actions: readonly Action[]): string {
  return [...new Set(actions.map((action) => `${TYPES[action]}NAME`))].join(" or ");
}

function actionsNamed(name: string): Action[] {
  const glob = parseGlob(name.trim().toLowerCase());
  const isNamed = (action: Action): boolean => globMatches(glob, ACTIONS[action].toLowerCase());
  return (Object.keys(ACTIONS) as Action[]).filter(isNamed);
}

/** Of another service, any name will do: none of its actions could have been meant for us. */
function isAwsAction(name: string): boolean {
  const [, service, action] = /^([\w-]+):([\w*?-]+)$/.exec(name.trim().toLowerCase()) ?? [];
  if (service === undefined || action === undefined) return false;
  if (service !== "iot") {
    const isOursMisplaced = /^(iot|mq)/.test(service) && actionsNamed(`iot:${action}`).length === 1;
    return SERVICES.includes(service) && !isOursMisplaced;
  }
  const glob = parseGlob(action);
  return IOT_ACTIONS.some((each) => globMatches(glob, each));
}
