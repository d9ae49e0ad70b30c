import { useContext } from "preact/hooks";
import { SignedIn } from "../shell/permissions.tsx";

/** The tenant that the API takes a request to be for, given the one in the address. */
export function useTenantName(chosen: string | undefined): string {
  const own = useContext(SignedIn)?.tenant;
  return chosen ?? own ?? "default";
}
