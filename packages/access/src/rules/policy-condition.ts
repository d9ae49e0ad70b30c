import type { Verdict } from "../access.ts";
import type { DocumentEntry } from "../files/document.ts";
import { Faults } from "../files/faults.ts";
import { faultAt } from "../files/text-file.ts";
import { denied } from "./permits.ts";
import { type Fault, type Key, parseKey, type Request } from "./policy-keys.ts";
import { type Operator, OPERATORS, parseBoolean, secondsOf } from "./policy-operators.ts";

/** One operator on one key. A statement applies only if all its conditions hold. */
export interface Condition {
  holds(request: Request): boolean;
  /** For a request that an Allow would have granted but for this. */
  readonly refusal: Verdict;
  /** When the passing of time alone may change that. */
  readonly changesAtMs: readonly number[];
}

/** An operator's name, taken apart. */
interface Test {
  /** Undefined for Null. */
  readonly operator: Operator | undefined;
  readonly isNegated: boolean;
  readonly set: string | undefined;
  readonly isOptional: boolean;
}

const TEST = /^(?:(ForAllValues|ForAnyValue):)?(.*?)(IfExists)?$/s;

const ADVICE: Partial<Record<Key["kind"], string>> = {
  time: "a Date or Numeric operator",
  topic: "ArnEquals or ArnLike",
};

/** Reads a statement's `Condition`, and throws all that is wrong with it. */
export function parseConditions(path: string, block: DocumentEntry, isDeny: boolean): Condition[] {
  const faults = new Faults();
  const faultOn =
    (line: number): Fault =>
    (cause) =>
      faultAt(path, line, cause);
  const entriesOf = (name: string, { line, node }: DocumentEntry): [string, DocumentEntry][] => {
    if (!node.entries)
      faults.add(faultAt(path, line, `${JSON.stringify(name)} must hold keys and values`));
    return [...(node.entries ?? [])];
  };

  const conditions: Condition[] = [];
  for (const [testName, keys] of entriesOf("Condition", block)) {
    const test = faults.attempt(() => parseTest(testName, faultOn(keys.line)));
    for (const [name, { line, node }] of entriesOf(testName, keys)) {
      const key = faults.attempt(() => parseKey(name, name, faultOn(line)));
      if (test === undefined || key === undefined) continue;
      const values = (node.items ?? [node]).flatMap(({ text, line }) => {
        if (text !== undefined) return { text, fault: faultOn(line) };
        faults.add(
          faultAt(path, line, `${JSON.stringify(name)} must be a value, or a list of them`),
        );
        return [];
      });
      if (test.operator?.kinds.includes(key.kind) === false) {
        faults.add(faultAt(path, line, `compare ${name} by ${ADVICE[key.kind]}, not ${testName}`));
      } else {
        const refusal = denied(
          `${path}:${line}: the condition ${testName} on ${name} does not hold`,
        );
        conditions.push({ ...conditionOf(test, key, values, isDeny, faults), refusal });
      }
    }
  }
  faults.throwIfAny();
  return conditions;
}

function parseTest(name: string, fault: Fault): Test {
  const [, set, base = "", ifExists] = TEST.exec(name)!;
  const negated = [...OPERATORS.values()].find(({ negation }) => negation === base);
  const operator = OPERATORS.get(base) ?? negated;
  if (operator === undefined && name !== "Null") {
    throw fault(`${JSON.stringify(name)} is not an operator of IAM's, such as StringEquals`);
  }
  return { operator, isNegated: negated !== undefined, set, isOptional: ifExists !== undefined };
}

function conditionOf(
  { operator, isNegated, set, isOptional }: Test,
  key: Key,
  values: readonly { text: string; fault: Fault }[],
  isDeny: boolean,
  faults: Faults,
): Omit<Condition, "refusal"> {
  if (operator === undefined) {
    const absences = values.map(({ text, fault }) =>
      faults.attempt(() => parseBoolean(text, fault)),
    );
    return {
      holds: (request) => absences.includes(key.values(request).length === 0),
      changesAtMs: [],
    };
  }

  const comparisons = values.flatMap(
    ({ text, fault }) =>
      faults.attempt(() => operator.parse(text, key, fault, isDeny !== isNegated)) ?? [],
  );
  const holds = (request: Request): boolean => {
    const actual = key.values(request);
    // A variable with no value matches nothing, so a negated operator holds for it.
    const passes = (value: string): boolean =>
      comparisons.some((isMatch) => isMatch(value, request)) !== isNegated;
    // With a missing key the first holds and the second does not, whatever the rest of the name.
    if (set === "ForAllValues") return actual.every(passes);
    if (set === "ForAnyValue") return actual.some(passes);
    if (actual.length === 0) return isOptional || isNegated;
    return isNegated ? actual.every(passes) : actual.some(passes);
  };
  // The clock is read in whole seconds: it reaches a time in one of them, and passes it in the next.
  const times = key.kind === "time" ? values.map(({ text }) => Math.floor(secondsOf(text))) : [];
  return { holds, changesAtMs: times.flatMap((seconds) => [seconds * 1000, (seconds + 1) * 1000]) };
}
