import { z } from "zod";

export const count = z.int().nonnegative();
export const timeMs = z.number().describe("Milliseconds since the epoch.");
export const memberName = z
  .string()
  .describe("Its host or pod. Members that share one are numbered, as in `pi#2`.");
export const drops = z.array(z.object({ reason: z.string(), count, lastAtMs: timeMs }));
export const qos = z.literal([0, 1, 2]);
