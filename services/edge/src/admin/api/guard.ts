import type { IncomingHttpHeaders } from "node:http";
import type { Socket } from "node:net";
import type { Operator } from "@dunlin/admin";
import { isLoopback } from "@dunlin/runtime";
import { HttpError } from "../../http-error.ts";
import { builtIn, type Operators } from "./operators.ts";

export interface Exposure {
  /** The address that the admin port is bound to. */
  readonly host: string;
  readonly operators: Pick<Operators, "areConfigured" | "needToken" | "find">;
}

type Ends = Pick<Socket, "localAddress" | "remoteAddress"> & { readonly encrypted?: boolean };

/** Who has sent a request. Throws unless it may use the API. */
export function guard(exposure: Exposure, headers: IncomingHttpHeaders, ends: Ends): Operator {
  const { host, operators } = exposure;
  const isLocal = isLoopback(host) || isFromThisMachine(ends);
  if (isLoopback(host)) {
    refuseOtherSites(headers);
    // A proxy in front has a name and a scheme of its own. A page cannot borrow a token.
    if (!operators.areConfigured) refuseOtherOrigins(headers, ends.encrypted ? "https" : "http");
  } else if (!operators.areConfigured && !(operators.needToken && isLocal)) {
    throw new HttpError(
      "forbidden",
      "Beyond loopback the admin API is off until admin-token is set, or operators-file.",
    );
  }
  if (!operators.needToken) return builtIn("anonymous");
  const given = tokenIn(headers);
  const operator = given === undefined ? undefined : operators.find(given);
  // Nobody chose to open the API to a network with the token that an edge made for itself.
  if (operator !== undefined && (isLocal || operator.name !== "own-token")) return operator;
  const problem = given === undefined ? "The admin token is needed." : "The admin token is wrong.";
  throw new HttpError("unauthenticated", problem);
}

export function tokenIn({ authorization = "" }: IncomingHttpHeaders): string | undefined {
  return /^Bearer +(.+)$/i.exec(authorization)?.[1];
}

function isFromThisMachine({ localAddress, remoteAddress = "" }: Ends): boolean {
  return remoteAddress === localAddress || isLoopback(remoteAddress);
}

/** An image or a script is fetched with no Origin, but browsers still say whose page asked. */
function refuseOtherSites({ "sec-fetch-site": site = "none" }: IncomingHttpHeaders): void {
  if (site !== "none" && site !== "same-origin") throw otherOrigin();
}

/** Any page in the operator's browser can reach loopback: directly, or by rebinding its own name. */
function refuseOtherOrigins({ host = "", origin }: IncomingHttpHeaders, scheme: string): void {
  const name = URL.parse(`http://${host}`)?.hostname.replace(/^\[|]$/g, "");
  if (!isLoopback(name ?? "")) {
    throw new HttpError(
      "forbidden",
      "On loopback, the admin API answers only to a loopback Host. Behind a proxy, set admin-token.",
    );
  }
  if (origin !== undefined && origin !== `${scheme}://${host}`) throw otherOrigin();
}

function otherOrigin(): HttpError {
  return new HttpError("forbidden", "The admin API does not answer pages of another origin.");
}
