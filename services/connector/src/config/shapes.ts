import { TENANT_NAME, toBytes, toSeconds } from "@dunlin/access";
import { topicProblem } from "@dunlin/topic";
import { z } from "zod";
import { ALL_TENANTS } from "./connector.ts";
import type { Shape } from "./fields.ts";
import { isReservedSubject } from "./reserved-subjects.ts";

const PREFIX_LENGTH_MAX = 200;

const matching = (pattern: RegExp, expected: string): Shape<string> => ({
  expected,
  parse: (text) => (pattern.test(text) ? text : undefined),
});

const within = (
  parse: (text: string) => number,
  [least, most]: readonly [number, number],
  expected: string,
): Shape<number> => ({
  expected,
  parse: (text) => (parse(text) >= least && parse(text) <= most ? parse(text) : undefined),
});

export const oneOf = <const T extends string>(...choices: T[]): Shape<T> => ({
  expected: `${choices.slice(0, -1).join(", ")} or ${choices.at(-1)}`,
  parse: (text) => choices.find((each) => each === text.toLowerCase()),
});

export const countUpTo = (most: number): Shape<number> =>
  within(
    (text) => (/^\d+$/.test(text) ? Number(text) : NaN),
    [1, most],
    `a whole number from 1 to ${most}`,
  );

export const NAME = matching(
  /^[A-Za-z\d][\w-]{0,63}$/,
  '1 to 64 letters, digits, "_" or "-", with a letter or digit first',
);

export const SWITCH: Shape<boolean> = {
  expected: "true or false",
  parse: (text) => z.stringbool().safeParse(text).data,
};

export const TENANT: Shape<string> = {
  expected: `a tenant's name, or "${ALL_TENANTS}" for all of them`,
  parse: (text) => (text === ALL_TENANTS || TENANT_NAME.test(text) ? text : undefined),
};

export const TIMEOUT_MS = within(
  (text) => toSeconds(text) * 1000,
  [100, 300_000],
  "a time from 100ms to 5m",
);

export const BATCH_BYTES = within(toBytes, [1000, 16 * 2 ** 20], "a size from 1kB to 16MiB");

export const TOPIC_PREFIX: Shape<string> = {
  expected: `the first levels of a topic, such as site/north, with no wildcard and at most ${PREFIX_LENGTH_MAX} characters`,
  parse(text) {
    const prefix = text.replace(/\/$/, "");
    const isGood = prefix.length <= PREFIX_LENGTH_MAX && !topicProblem(prefix, Infinity);
    return isGood ? prefix : undefined;
  },
};

export const SUBJECT_PREFIX: Shape<string> = {
  expected:
    'the first tokens of a subject, such as iot.north, in letters, digits, "_" and "-", ' +
    "and not those that Dunlin or NATS uses for itself",
  parse(text) {
    const prefix = text.replace(/\.$/, "");
    const isGood = prefix.length <= PREFIX_LENGTH_MAX && /^[\w-]+(\.[\w-]+)*$/.test(prefix);
    return isGood && !isReservedSubject(`${prefix}.`) ? prefix : undefined;
  },
};
