// How a call is declared: a schema for its request, which is checked on arrival, and its answer's type.
import type { z } from "zod";

export interface Call<Request, Answer> {
  readonly schema: z.ZodType<Request>;
  /** These two are never set: they only carry the types. */
  readonly request: Request;
  readonly answer: Answer;
}

export function takes<Request>(schema: z.ZodType<Request>): {
  gives<Answer>(): Call<Request, Answer>;
} {
  return { gives: <Answer>() => ({ schema }) as Call<Request, Answer> };
}

/** The answer of a matcher that no longer has those shards or that partition. The caller asks again. */
export const MOVED = "moved";
export type Moved = typeof MOVED;
