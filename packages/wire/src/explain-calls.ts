// What edges ask of each other to explain where a message would go.
import { z } from "zod";
import type { views } from "@dunlin/admin";
import { takes } from "./call.ts";
import { clientName } from "./operator-calls.ts";

const text = z.string();
const number = z.number();

/** A message that might be published. */
const hypothesis = z.object({ tenant: text, topic: text, qos: number, from: text.optional() });
export type Hypothesis = z.infer<typeof hypothesis>;

export const explainCalls = {
  /** The tenants that have a connection here with this client id. */
  findConnected: takes(text).gives<string[]>(),
  /** Those of these sessions that are connected here. */
  listConnectedAmong: takes(z.array(text)).gives<string[]>(),
  listRecipients: takes(hypothesis.extend({ limit: number })).gives<{
    items: views.Recipient[];
    count: number;
  }>(),
  judgeClient: takes(hypothesis.extend(clientName.shape)).gives<Omit<
    views.Verdict,
    keyof views.History
  > | null>(),
};
