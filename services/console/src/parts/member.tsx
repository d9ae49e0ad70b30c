import type { views } from "@dunlin/admin";
import { createContext, type JSX } from "preact";
import { useContext } from "preact/hooks";

/** The latest status, which has the members' names. */
export const KnownMembers = createContext<views.Status | undefined>(undefined);

/** A process, by its host or pod name, with its id on hover. One that has left has only its id. */
export function Member({ id }: { id: string }): JSX.Element {
  const {
    edges = [],
    matchers = [],
    connectorProcesses = [],
    silent = [],
  } = useContext(KnownMembers) ?? {};
  const member = [...edges, ...matchers, ...connectorProcesses, ...silent].find(
    (each) => each.id === id,
  );
  return <code title={id}>{member?.name ?? id}</code>;
}
