import { z } from "zod";
import { DEFAULT_TENANT, TENANT_NAME } from "@dunlin/access";
import { filterProblem, parseSubscriptionFilter, topicProblem } from "@dunlin/topic";

export function textWithout(problemOf: (text: string) => string | undefined): z.ZodString {
  return z.string().superRefine((text, context) => {
    const problem = problemOf(text);
    if (problem !== undefined) context.addIssue(problem);
  });
}

export const between = (min: number, max: number): z.ZodNumber =>
  z.coerce.number().int().min(min).max(max) as z.ZodNumber;

export const tenant = z
  .string()
  .regex(TENANT_NAME, "it is not a tenant's name")
  .default(DEFAULT_TENANT);
export const clientId = z.string().min(1);
export const topic = textWithout((text) => topicProblem(text, Infinity));
export const filter = textWithout((text) =>
  parseSubscriptionFilter(text).shareName === undefined
    ? filterProblem(text, Infinity)
    : "give the filter without $share and its group",
);
export const limit = between(1, 1000).default(100);
export const paging = {
  after: z.string().optional().describe("The `next` of the page before."),
  limit,
};
export const payloadBytes = between(0, 2 ** 28).describe(
  "Longer payloads are cut to this many bytes.",
);
export const done = z.object({});
