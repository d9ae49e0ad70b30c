import type { views } from "@dunlin/admin";
import type { JSX } from "preact";
import { useContext } from "preact/hooks";
import type { Query } from "../api/use-query.ts";
import { Empty, Loaded } from "../parts/states.tsx";
import { type Need, refusalOf, SignedIn } from "./permissions.tsx";

interface Props {
  readonly need: Need | undefined;
  /** It says who is signed in, so until it comes the page must wait. */
  readonly status: Query<views.Status>;
  readonly children: JSX.Element;
}

/** A page, or the reason why this operator may not open it. */
export function Guarded({ need, status, children }: Props): JSX.Element {
  const operator = useContext(SignedIn);
  if (need === undefined) return children;
  if (operator === undefined) return <Loaded query={status}>{() => children}</Loaded>;
  const refusal = refusalOf(operator, need);
  if (refusal === undefined) return children;
  return (
    <div class="card" role="alert">
      <Empty title="You may not open this page">{refusal}</Empty>
    </div>
  );
}
