import type { JSX } from "preact";
import { linkTo } from "../shell/place.ts";
import { duration } from "./format.ts";
import { SPELT, visibleName } from "./spelling.ts";

/** A topic or a client id may be 64 KiB long. */
const CHARACTERS_MAX = 256;

/** Anything that a client wrote. It cannot reorder its neighbours, or stretch the page. */
export function Text({ value }: { value: string }): JSX.Element {
  if (value === "") return <i class="muted">empty</i>;
  return (
    <bdi class="text" dir="ltr">
      <Spelt text={visibleName(value.slice(0, CHARACTERS_MAX))} />
      {value.length > CHARACTERS_MAX && <span class="muted">…</span>}
    </bdi>
  );
}

/** Text from `visible` or `visibleName`, with what they spelt out set apart from the rest. */
export function Spelt({ text }: { text: string }): JSX.Element {
  const parts = text.split(SPELT);
  return <>{parts.map((part, at) => (at % 2 === 0 ? part : <span class="spelt">{part}</span>))}</>;
}

export function ClientLink({ clientId }: { clientId: string }): JSX.Element {
  return (
    <a href={linkTo("clients", { client: clientId })}>
      <Text value={clientId} />
    </a>
  );
}

/** A moment as a distance from now, with the date on hover. */
export function When({ atMs }: { atMs: number }): JSX.Element {
  const agoMs = Date.now() - atMs;
  const distance = agoMs > 0 ? `${duration(agoMs)} ago` : `in ${duration(-agoMs)}`;
  const date = new Date(atMs);
  return (
    <time dateTime={date.toISOString()} title={date.toLocaleString()}>
      {Math.abs(agoMs) < 2000 ? "just now" : distance}
    </time>
  );
}
