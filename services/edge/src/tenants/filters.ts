import type { TenantSettings } from "@dunlin/access";

/** In AWS's reading `a/#` does not match `a`, which makes it the specification's `a/+/#`. */
export function filterAsRouted({ hashMatchesParent }: TenantSettings, filter: string): string {
  return !hashMatchesParent && filter.endsWith("/#") ? `${filter.slice(0, -1)}+/#` : filter;
}

/** The inverse of `filterAsRouted`, so that an operator sees a filter that can be typed again. */
export function filterAsWritten({ hashMatchesParent }: TenantSettings, filter: string): string {
  return !hashMatchesParent && filter.endsWith("/+/#") ? `${filter.slice(0, -3)}#` : filter;
}
