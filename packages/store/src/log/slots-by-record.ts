import { nextTurn, type Clock } from "@dunlin/runtime";
import type { MessageTable } from "../state/message-table.ts";

/** Requests are served between two such runs. */
const SLOTS_EACH_TURN = 32_768;

export type RecordSlots = [record: number, slots: number[]];

/** In order, each record up to `through` that holds waiting messages, so that it need be read only once. */
export async function slotsByRecord(
  clock: Clock,
  table: MessageTable,
  through = Infinity,
): Promise<RecordSlots[]> {
  const slots = new Map<number, number[]>();
  let count = 0;
  for (const slot of table.slots()) {
    const record = table.recordOf(slot);
    if (record <= through && !slots.get(record)?.push(slot)) slots.set(record, [slot]);
    if (++count % SLOTS_EACH_TURN === 0) await nextTurn(clock);
  }
  return [...slots].sort(([a], [b]) => a - b);
}
