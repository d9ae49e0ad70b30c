// Where the operator is. It is all in the address's fragment, so any view can be linked to, and
// following a link never changes anything in the cluster.
import { useEffect, useState } from "preact/hooks";
import { token, toQuery } from "../api/client.ts";

export type PageName =
  | "overview"
  | "clients"
  | "topics"
  | "live"
  | "groups"
  | "fan-out"
  | "store"
  | "connectors"
  | "devices"
  | "bans"
  | "audit";

export type Params = Partial<
  Record<
    | "tenant"
    | "client"
    | "search"
    | "show"
    | "topic"
    | "filter"
    | "connector"
    | "message"
    | "device"
    | "operator"
    | "kind"
    | "since"
    | "within",
    string
  >
>;

export interface Place extends Params {
  readonly page: string;
}

function currentPlace(): Place {
  const [, page, query] = /^#?\/?([^?]*)(.*)$/.exec(location.hash)!;
  return { ...Object.fromEntries(new URLSearchParams(query)), page: page || "overview" };
}

/** Moves the token of a printed link out of the address, where it would be seen and copied. */
function takeToken(): boolean {
  const { page, token: given, ...params }: Place & { token?: string } = currentPlace();
  if (given === undefined) return false;
  // Anything else could not go in a header.
  if (/^[ -~]+$/.test(given)) token.set(given);
  history.replaceState(null, "", `#/${page}${toQuery(params)}`);
  return true;
}

export function usePlace(): Place {
  const [place, setPlace] = useState(() => {
    takeToken();
    return currentPlace();
  });
  useEffect(() => {
    const update = (): void => (takeToken() ? location.reload() : setPlace(currentPlace()));
    update();
    addEventListener("hashchange", update);
    return () => removeEventListener("hashchange", update);
  }, []);
  return place;
}

/** A link within the current tenant, unless it names another. */
export function linkTo(page: PageName, params: Params = {}): string {
  return `#/${page}${toQuery({ tenant: currentPlace().tenant, ...params })}`;
}

/** A link to the current place, with these parameters changed. */
export function linkWith(changes: Params): string {
  const { page, ...params } = currentPlace();
  return `#/${page}${toQuery({ ...params, ...changes })}`;
}
