import type { Action, Verdict } from "../access.ts";
import type { Faults } from "../files/faults.ts";
import { faultAt } from "../files/text-file.ts";
import { IOT_ACTIONS, SERVICES } from "./aws-names.ts";
import { globMatches, parseGlob } from "./glob.ts";
import type { Condition } from "./policy-condition.ts";
import {
  canBeOfType,
  EVERYTHING,
  isOfOtherType,
  parseResource,
  type Resource,
  TYPES,
} from "./policy-resource.ts";

/** One resource of one statement of an AWS IoT policy document. */
export interface PolicyRule extends Verdict, Resource {
  readonly actions: readonly Action[];
  /** Those of a `NotResource`. The rule's own resource is then "*". */
  readonly exceptions: readonly Resource[];
  readonly conditions: readonly Condition[];
}

/** An action or a resource of a statement. */
export interface Item {
  readonly text: string;
  readonly line: number;
}

export interface Items {
  readonly items: readonly Item[];
  /** Whether they are a `NotAction` or a `NotResource`. */
  readonly isNegated: boolean;
}

export interface Statement {
  readonly isDeny: boolean;
  readonly names: Items;
  readonly arns: Items;
  readConditions(): Condition[];
}

const ACTIONS: Readonly<Record<Action, string>> = {
  connect: "iot:Connect",
  publish: "iot:Publish",
  retain: "iot:RetainPublish",
  subscribe: "iot:Subscribe",
  receive: "iot:Receive",
};
const ALL_ACTIONS = Object.keys(ACTIONS) as Action[];

/**
 * A part of a statement that can have no effect is a fault where it is there to forbid: in a Deny,
 * or as an exception to an Allow. Elsewhere it is a warning.
 */
export class StatementReader {
  readonly rules: PolicyRule[] = [];
  readonly warnings: string[] = [];

  constructor(
    private readonly path: string,
    private readonly faults: Faults,
  ) {}

  read(statement: Statement): void {
    const { isDeny, names, arns } = statement;
    const actions = this.#actionsOf(statement);
    // A statement for other services has their resources and keys, which we cannot read.
    const isMisspeltDeny = isDeny && !names.items.every(({ text }) => isAwsAction(text));
    if (actions.length === 0 && names.items.length > 0 && !isMisspeltDeny) return;
    const resources = this.#resourcesOf(statement, actions);
    if (!names.isNegated && !arns.isNegated && resources.length === arns.items.length) {
      this.#checkActionsHaveResources(statement, resources);
    }
    const conditions = statement.readConditions();
    if (resources.length === 0) return;

    const listed = ({ items, isNegated }: Items): string =>
      (isNegated ? "all but " : "") + items.map(({ text }) => text).join(", ");
    const summary = `${isDeny ? "Deny" : "Allow"} ${listed(names)}`;
    const ending = conditions.length > 0 ? ", as its Condition holds" : "";
    const add = ({ text, line }: Item, resource: Resource, exceptions: Resource[]): void => {
      const rule = `${this.path}:${line}: ${summary} on ${text}${ending}`;
      this.rules.push({ isAllowed: !isDeny, rule, actions, conditions, exceptions, ...resource });
    };
    if (arns.isNegated)
      add({ text: listed(arns), line: arns.items[0]!.line }, EVERYTHING, resources);
    else for (const [at, resource] of resources.entries()) add(arns.items[at]!, resource, []);
  }

  #actionsOf({ isDeny, names }: Statement): Action[] {
    for (const name of names.items.filter(({ text }) => actionsNamed(text).length === 0)) {
      if (isAwsAction(name.text)) this.#idle(name, "is not an MQTT action", undefined);
      else
        this.#idle(
          name,
          `is not an action of AWS's, such as ${ACTIONS.publish}`,
          forbidding(isDeny, names),
        );
    }
    const named = new Set(names.items.flatMap(({ text }) => actionsNamed(text)));
    return ALL_ACTIONS.filter((action) => named.has(action) !== names.isNegated);
  }

  /** Leaves out those with a fault. */
  #resourcesOf({ isDeny, names, arns }: Statement, actions: readonly Action[]): Resource[] {
    const what = forbidding(isDeny, arns);
    const isOnlyMqtt =
      !names.isNegated &&
      names.items.every(({ text }) => !text.includes("*") && actionsNamed(text).length > 0);
    return arns.items.flatMap((arn) => {
      const resource = this.faults.attempt(() =>
        parseResource(arn.text, what, (cause) => faultAt(this.path, arn.line, cause)),
      );
      if (resource === undefined) return [];
      if (actions.length > 0 && !actions.some((action) => canBeOfType(resource, TYPES[action]))) {
        const isForOthers = !isOnlyMqtt && isOfOtherType(resource);
        this.#idle(arn, `is not a ${typesOf(actions)} resource`, isForOthers ? undefined : what);
      }
      return [resource];
    });
  }

  #checkActionsHaveResources({ isDeny, names }: Statement, resources: readonly Resource[]): void {
    for (const name of resources.length > 0 ? names.items : []) {
      const named = actionsNamed(name.text);
      // "iot:*" on a thing is meant for other actions, and its resource has had a warning.
      if (named.length === 0 || named.length === ALL_ACTIONS.length) continue;
      if (named.some((action) => resources.some((each) => canBeOfType(each, TYPES[action]))))
        continue;
      this.#idle(
        name,
        `has no ${typesOf(named)} resource in its statement`,
        forbidding(isDeny, names),
      );
    }
  }

  #idle({ text, line }: Item, cause: string, forbidder: string | undefined): void {
    const what = `${JSON.stringify(text)} ${cause}`;
    if (forbidder === undefined)
      this.warnings.push(`${this.path}:${line}: ${what}, and has no effect.`);
    else this.faults.add(faultAt(this.path, line, `${what}, so this ${forbidder} would not apply`));
  }
}

/** What to call these items, if they are there to forbid. */
function forbidding(isDeny: boolean, { isNegated }: Items): string | undefined {
  if (isDeny === isNegated) return undefined;
  return isDeny ? "Deny" : "exception";
}

function typesOf(actions: readonly Action[]): string {
  return [...new Set(actions.map((action) => `${TYPES[action]}NAME`))].join(" or ");
}

function actionsNamed(name: string): Action[] {
  const glob = parseGlob(name.trim().toLowerCase());
  const isNamed = (action: Action): boolean => globMatches(glob, ACTIONS[action].toLowerCase());
  return ALL_ACTIONS.filter(isNamed);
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
