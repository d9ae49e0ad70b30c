import { z } from "zod";

export interface Page<Item> {
  items: Item[];
  next?: string | undefined;
}

export function pageOf<Item extends z.ZodType>(item: Item): z.ZodType<Page<z.infer<Item>>> {
  const next = z.string().optional().describe("The next page's `after`. Absent on the last page.");
  return z.object({ items: z.array(item), next });
}
