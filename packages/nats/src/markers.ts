// We remove a key by erasing it. The `nats` command and the KV libraries write a marker instead: an
// empty value with a header.
const MARKER_HEADER = /^(KV-Operation: *(DEL|PURGE)\s*$|Nats-Marker-Reason:)/im;

/** Takes a message's headers as they are on the wire. */
export function isMarker(headers: string): boolean {
  return MARKER_HEADER.test(headers);
}
