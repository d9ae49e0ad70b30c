import { z } from "zod";
import { count } from "./fields.ts";

export const backlog = z.object({
  messages: count.describe("Stored and not yet acknowledged."),
  bytes: count,
  missed: count.describe("Dropped for lack of room. For a session, since it last connected."),
  isExact: z.boolean().describe("Always true: a backlog is counted in full."),
});
export type Backlog = z.infer<typeof backlog>;
