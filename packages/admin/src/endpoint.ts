// What each endpoint of the admin API must say about itself. The API enforces it, so that no handler
// has to check a role or write to the audit log.
import type { z } from "zod";

/** Each may do all that those before it may. */
export const ROLES = ["viewer", "operator", "admin"] as const;
export type Role = (typeof ROLES)[number];

/** An answer that lists `problems` has changed nothing, and is recorded as a refusal. */
export interface Audited {
  /**
   * "payloads" is for an answer that holds messages. Their content is hidden from a viewer who has
   * not been granted it, and the request is recorded only if the content is shown. "export" is for a
   * read of something else that is sensitive, such as hashes.
   */
  readonly kind: "change" | "publish" | "payloads" | "export";
  /**
   * The request's fields that the record keeps, besides `tenant`. Never name a secret or a payload.
   * Of a list, `messages.topic` keeps the count and the first few topics.
   */
  readonly fields: readonly string[];
  /** Fields of which the record says only that they were given, such as a password. */
  readonly secrets?: readonly string[];
}

export interface Endpoint {
  readonly method: "GET" | "POST" | "DELETE";
  readonly path: `/${string}`;
  readonly summary: string;
  /** The least role that may call it. */
  readonly role: Role;
  /**
   * What it is to an operator who is held to one tenant.
   * - "tenant": it touches only the request's `tenant`, which must be theirs, and is by default.
   * - "narrowed": its handler is told who calls, and leaves out all that is another tenant's.
   * - "cluster": it is refused.
   */
  readonly scope: "tenant" | "narrowed" | "cluster";
  /** What is recorded. Refusals always are, and a request with `isDryRun` only if it is refused. */
  readonly audit: Audited | "refusals";
  /** The JSON body of a POST, and otherwise the query. */
  readonly request: z.ZodObject;
  /** For a stream, one of its lines. */
  readonly response: z.ZodType;
  readonly isStream?: true;
}
