import { z } from "zod";

export const count = z.int().nonnegative();
export const timeMs = z.number().describe("Milliseconds since the epoch.");
export const qos = z.literal([0, 1, 2]);
