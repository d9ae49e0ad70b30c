// Messages are found in an answer by their shape, so that no endpoint can show one by oversight.
import type { views } from "@dunlin/admin";

function isMessage(value: object): value is views.Message {
  return "payload" in value && "payloadBytes" in value;
}

export function holdsMessage(value: unknown): boolean {
  if (typeof value !== "object" || value === null) return false;
  return isMessage(value) || Object.values(value).some(holdsMessage);
}

/** A copy in which no message has a payload, or any property: applications put data in those too. */
export function withoutPayloads(value: unknown): unknown {
  if (!holdsMessage(value)) return value;
  if (Array.isArray(value)) return value.map(withoutPayloads);
  const object = value as object;
  if (isMessage(object)) {
    const hidden = { payload: "", encoding: "utf8", properties: {}, isHidden: true };
    return { ...object, ...hidden, isTruncated: object.payloadBytes > 0 };
  }
  const entries = Object.entries(object).map(([key, each]) => [key, withoutPayloads(each)]);
  return Object.fromEntries(entries);
}
