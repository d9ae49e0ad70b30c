import type { AuditRecord } from "@dunlin/admin";

type Details = AuditRecord["details"];

const TEXT_CHARACTERS_MAX = 200;
const ITEMS_MAX = 5;
/** As JSON. With the rest of a record, it fits in one batch. */
const BYTES_MAX = 3000;

/** The named fields of a request, cut to size. The request may be one that was never validated. */
export function detailsOf(request: object, fields: readonly string[]): Details {
  for (let charactersMax = TEXT_CHARACTERS_MAX; ; charactersMax >>= 1) {
    const details = pick(request as Record<string, unknown>, fields, charactersMax);
    if (charactersMax === 0 || Buffer.byteLength(JSON.stringify(details)) <= BYTES_MAX)
      return details;
  }
}

function pick(
  request: Record<string, unknown>,
  fields: readonly string[],
  charactersMax: number,
): Details {
  const cut = (text: string): string =>
    text.length > charactersMax ? `${text.slice(0, charactersMax)}…` : text;
  const details: Details = {};
  for (const field of fields) {
    const [name, part] = field.split(".") as [string, string?];
    const value = request[name];
    if (Array.isArray(value)) {
      const items = (value as (Record<string, unknown> | null)[])
        .map((item): unknown => (part === undefined ? item : item?.[part]))
        .filter((item) => typeof item === "string");
      const first = items.slice(0, ITEMS_MAX).map(cut);
      if (part !== undefined) details[name] = value.length;
      details[field] = items.length > ITEMS_MAX ? [...first, "…"] : first;
    } else if (part !== undefined) continue;
    else if (typeof value === "string") details[name] = cut(value);
    else if (typeof value === "number" || typeof value === "boolean") details[name] = value;
  }
  return details;
}
