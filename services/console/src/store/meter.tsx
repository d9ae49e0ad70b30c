import type { JSX } from "preact";

const NEARLY_FULL = 0.8;

/** How much of a limit is used, from 0 to 1. */
export function Meter({ label, share }: { label: string; share: number }): JSX.Element {
  const percent = Math.min(Math.floor(share * 100), 100);
  const tone = share >= 1 ? "bad" : share >= NEARLY_FULL ? "warn" : "";
  return (
    <span class={`share meter ${tone}`} role="meter" aria-label={label} aria-valuenow={percent}>
      <span class="track">
        <i style={{ width: `${percent}%` }} />
      </span>
      {percent}%
    </span>
  );
}
