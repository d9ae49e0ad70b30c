const STEPS: Partial<Record<string, number>> = { ArrowUp: -1, ArrowDown: 1 };

/** A key handler for a list, in which Up and Down then move between its links and buttons. */
export function moveWithArrows(event: KeyboardEvent): void {
  const step = STEPS[event.key];
  if (step === undefined) return;
  const all = (event.currentTarget as Element).querySelectorAll<HTMLElement>("a, button");
  const stops = [...all].filter((stop) => stop.checkVisibility());
  stops[stops.indexOf(event.target as HTMLElement) + step]?.focus();
  event.preventDefault();
}
