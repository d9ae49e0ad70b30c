const DAY = 86_400;
const UNITS: readonly (readonly [name: RegExp, seconds: number])[] = [
  [/^ms$/, 0.001],
  [/^(s|secs?|seconds?)$/i, 1],
  // Not "M", which is a month to many programs.
  [/^m$/, 60],
  [/^(mins?|minutes?)$/i, 60],
  [/^(h|hrs?|hours?)$/i, 3600],
  [/^(d|days?)$/i, DAY],
  [/^(w|weeks?)$/i, 7 * DAY],
  [/^(y|years?)$/i, 365 * DAY],
];

/** From "90", "14d" or "1h 30m". NaN if it is no time. */
export function toSeconds(text: string): number {
  if (/^\d+(\.\d+)?$/.test(text)) return Number(text);
  if (!/^(\d+(\.\d+)? ?[a-z]+ ?)+$/i.test(text)) return NaN;
  let total = 0;
  for (const [, amount, unit] of text.matchAll(/([\d.]+) ?([a-z]+)/gi)) {
    total += Number(amount) * (UNITS.find(([name]) => name.test(unit!))?.[1] ?? NaN);
  }
  // Or "1.1h" would not be a whole number of seconds.
  return Math.round(total * 1000) / 1000;
}
