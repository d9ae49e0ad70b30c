// What edges ask of each other to explain where a message would go.
import { z } from "zod";
import type { views } from "@dunlin/admin";
import { takes } from "./call.ts";
import { clientName } from "./operator-calls.ts";

const text = z.string();
const number = z.number();

/** A message that might be published. */
const hypothesis = z.object({
  tenant: text,
  topic: text,
  qos: number,
  payloadBytes: number,
  from: text.optional(),
});
export type Hypothesis = z.infer<typeof hypothesis>;

/** What would become of a message for one client, by its own subscriptions or in one share group. */
export interface Prospect extends views.Recipient {
  /** That group's key. */
  readonly group?: string;
  /** Whether it would come through the client's inbox. */
  readonly isByInbox?: boolean;
  /** Whether it would have to wait for the client. */
  readonly isBehind?: boolean;
}

/** What is to be said of a client that has no matching subscription. */
export type Miss = Pick<views.Verdict, "nearest" | "rule" | "edge" | "edgeName">;

export const explainCalls = {
  /** The tenants that have a connection here with this client id. */
  findConnected: takes(text).gives<string[]>(),
  /** Takes the keys of the groups on the message's route. */
  foreseeDeliveries: takes(
    hypothesis.extend({ groups: z.array(text), limit: number, clientId: text.optional() }),
  ).gives<{
    /** Those of the first `limit` clients, and of the one that is named. */
    prospects: Prospect[];
    /** The clients here that the route does not name as persistent subscribers or members. */
    unstoredCount: number;
    /** The groups that have a member here who can take it. */
    takingGroups: string[];
    /** Those that are dispatched here, and have no room to queue it at QoS 0. */
    fullGroups: string[];
  }>(),
  /** Null unless the client is connected here. */
  findMiss: takes(clientName.extend({ topic: text })).gives<Miss | null>(),
};
