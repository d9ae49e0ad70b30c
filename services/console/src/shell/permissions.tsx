// What the operator who is signed in may ask for, so that the console offers nothing that the API
// would refuse. The API still decides.
import type { endpoints, Operator, Role } from "@dunlin/admin";
import { type ComponentChildren, createContext, type JSX } from "preact";
import { useContext } from "preact/hooks";

type Table = typeof endpoints;

/** The role and the scope of each call that some operator is refused. */
const needs = {
  kickClient: ["operator", "tenant"],
  deleteSession: ["operator", "tenant"],
  deleteRetained: ["operator", "tenant"],
  publish: ["operator", "tenant"],
  retrySetAside: ["operator", "cluster"],
  discardSetAside: ["operator", "cluster"],
  disableDevice: ["operator", "tenant"],
  enableDevice: ["operator", "tenant"],
  deleteDevice: ["admin", "tenant"],
  addBan: ["operator", "tenant"],
  removeBan: ["operator", "tenant"],
  listAudit: ["admin", "tenant"],
} as const satisfies {
  [Name in keyof Table]?: readonly [Table[Name]["role"], Table[Name]["scope"]];
};

export type GuardedCall = keyof typeof needs;
export type Need = readonly [role: Role, scope: Table[keyof Table]["scope"]];

const RANKS: Record<Role, number> = { viewer: 0, operator: 1, admin: 2 };

/** Undefined until the API has said who asks. */
export const SignedIn = createContext<Operator | undefined>(undefined);

export const needOf = (call: GuardedCall): Need => needs[call];

/** Why the operator would be refused, in the API's own words. */
export function refusalOf(operator: Operator, [least, scope]: Need): string | undefined {
  const { name, role, tenant } = operator;
  if (RANKS[role] < RANKS[least])
    return `This needs the role ${least}, and ${name} has the role ${role}.`;
  if (scope === "cluster" && tenant !== undefined)
    return `This concerns the whole cluster, and ${name} is held to the tenant ${tenant}.`;
  return undefined;
}

export function useMay(call: GuardedCall): boolean {
  const operator = useContext(SignedIn);
  return operator !== undefined && refusalOf(operator, needs[call]) === undefined;
}

/** Shows its children only to an operator who may make the call. */
export function May(props: { call: GuardedCall; children: ComponentChildren }): JSX.Element {
  return <>{useMay(props.call) && props.children}</>;
}
