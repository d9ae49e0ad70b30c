/** A client's text may be 64 KiB long. A longer one is copied, since a slice would keep it alive. */
export function clip(text: string, charactersMax = 256): string {
  if (text.length <= charactersMax) return text;
  return Buffer.from(`${text.slice(0, charactersMax)}…`).toString();
}
