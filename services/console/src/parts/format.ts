import type { views } from "@dunlin/admin";

const whole = new Intl.NumberFormat("en");
const brief = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const clock = new Intl.DateTimeFormat("en", { timeStyle: "medium", hourCycle: "h23" });

export const number = (value: number): string => whole.format(value);
export const compact = (value: number): string => brief.format(Number(value.toFixed(2)));
export const timeOfDay = (atMs: number): string => clock.format(atMs);

export function counted(count: number, noun: string, plural = `${noun}s`): string {
  return `${number(count)} ${count === 1 ? noun : plural}`;
}

export function size(bytes: number): string {
  const power = Math.max(0, Math.min(4, Math.floor(Math.log2(bytes) / 10)));
  const value = bytes / 1024 ** power;
  const digits = power > 0 && value < 10 ? 1 : 0;
  return `${value.toFixed(digits)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

export function duration(ms: number): string {
  const seconds = Math.max(0, Math.floor(ms / 1000));
  if (seconds < 120) return `${seconds} s`;
  if (seconds < 2 * 3600) return `${Math.floor(seconds / 60)} min`;
  if (seconds < 2 * 86_400) return `${Math.floor(seconds / 3600)} h`;
  return `${number(Math.floor(seconds / 86_400))} days`;
}

export function latency(ms: number): string {
  return ms < 1000 ? `${ms.toFixed(ms < 100 ? 1 : 0)} ms` : `${(ms / 1000).toFixed(1)} s`;
}

export function backlog({ messages, bytes }: Pick<views.Backlog, "messages" | "bytes">): string {
  if (messages === 0) return "Empty";
  return `${counted(messages, "message")}, ${size(bytes)}`;
}

/** A reason's name, such as `queue_full`, as words. */
export const words = (name: string): string => name.replaceAll("_", " ");
