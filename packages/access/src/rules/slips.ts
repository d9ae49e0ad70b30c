/** A sign that text is not what its writer meant, and what to tell them. */
export type Slip = readonly [sign: RegExp, advice: string];

export function findSlip(slips: readonly Slip[], text: string): string | undefined {
  return slips.find(([sign]) => sign.test(text))?.[1];
}

/**
 * In the topic or the name of a denial. MQTT allows them all, and a grant with one only grants
 * nothing, which is soon noticed. A denial that denies nothing is not.
 */
export const NAME_SLIPS: readonly Slip[] = [
  [/^["'`“”„‘’«»]|["`“”«»]$/, "quotation marks would be a part of the name"],
  [/\s(#|\/\/|\/\*|;|--(\s|$))/, "a comment would be a part of the name"],
  [/^\s|\s$|\s\/|\/\s|[\t\n]/, "a stray space would be a part of the name"],
  [/[,;](\s|$)|\\$/, 'a ",", ";" or "\\" would be a part of the name; give each name by itself'],
  [/\$[{(]|\{[^{}\d]*\}|<[^<>]+>/, "it holds a placeholder that nothing fills in"],
];
