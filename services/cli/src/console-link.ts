/** A browser sends a fragment to no server, and the console takes the token out of its address. */
export function consoleLink(base: string, token: string | undefined): string {
  return token === undefined ? `${base}/` : `${base}/#/?token=${encodeURIComponent(token)}`;
}
