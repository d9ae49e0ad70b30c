// The moments at which an owner is most exposed. They are too brief for a random fault to hit often.
import type { NatsMessage } from "@dunlin/nats";
import { decodePiece, RecordKind } from "../../packages/store/src/log/record.ts";

export const MOMENTS = ["record", "snapshot", "cleaning", "handover"] as const;
export type Moment = (typeof MOMENTS)[number];

/** What a matcher is in the middle of when it sends this. */
export function momentOf({ subject, data }: NatsMessage): Moment | undefined {
  if (subject.startsWith("$JS.API.STREAM.PURGE.")) return "cleaning";
  if (!subject.startsWith("dunlin.v1.journal.")) return undefined;
  const { kind, body } = decodePiece({ key: subject, revision: 0, value: data }, subject);
  if (kind !== RecordKind.Entries) return "snapshot";
  // A new owner's first record is empty.
  return body.length === 0 ? "handover" : "record";
}
