import type { views } from "@dunlin/admin";
import type { JSX } from "preact";

export const STATES: Record<views.Connector["state"], { tone: string; meaning?: string }> = {
  connected: { tone: "good" },
  connecting: { tone: "warn", meaning: "It has not reached its far side yet." },
  waiting: { tone: "warn", meaning: "Something is missing on its far side." },
  down: { tone: "bad", meaning: "Its far side is failing, and it goes on trying." },
  stopped: { tone: "bad", meaning: "No process runs it, or its process does not answer." },
  removed: { tone: "warn", meaning: "No connectors file lists it, so it collects nothing more." },
};

export function State({ state }: views.Connector): JSX.Element {
  return <span class={`light ${STATES[state].tone}`}>{state}</span>;
}
