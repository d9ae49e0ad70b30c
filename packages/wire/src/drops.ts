import { z } from "zod";

/** The messages that one client or group did not get for one reason. */
export const dropSchema = z
  .object({ reason: z.string(), count: z.number().nonnegative(), lastAtMs: z.number() })
  .readonly();
export type Drop = z.infer<typeof dropSchema>;

/** A session or a group, and how many messages its inbox has dropped. */
export const inboxLoss = z.object({
  owner: z.union([
    z.object({ tenant: z.string(), clientId: z.string() }),
    z.object({ tenant: z.string(), shareName: z.string(), filter: z.string() }),
  ]),
  count: z.number(),
});

/** One for each reason. It changes none of those that it is given. */
export function sumDrops(...lists: (readonly Drop[] | undefined)[]): Drop[] {
  const sum: Drop[] = [];
  for (const drop of lists.flatMap((list) => list ?? [])) {
    const at = sum.findIndex(({ reason }) => reason === drop.reason);
    if (at < 0) sum.push(drop);
    else {
      const { reason, count, lastAtMs } = sum[at]!;
      sum[at] = { reason, count: count + drop.count, lastAtMs: Math.max(lastAtMs, drop.lastAtMs) };
    }
  }
  return sum;
}
