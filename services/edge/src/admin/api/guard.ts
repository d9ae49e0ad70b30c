import { createHash, timingSafeEqual } from "node:crypto";
import type { IncomingHttpHeaders } from "node:http";
import type { Socket } from "node:net";
import { isLoopback } from "@dunlin/runtime";
import { HttpError } from "../../http-error.ts";

export interface Exposure {
  /** The address that the admin port is bound to. */
  readonly host: string;
  readonly token: string | undefined;
  /** The edge made the token itself: the operator never chose to open the API to a network. */
  readonly isOwnToken: boolean;
}

type Ends = Pick<Socket, "localAddress" | "remoteAddress">;

/** Throws unless the request may use the API. */
export function guard(exposure: Exposure, headers: IncomingHttpHeaders, ends: Ends): void {
  const { host, token, isOwnToken } = exposure;
  if (isLoopback(host)) refuseWebPages(headers);
  else if (token === undefined || (isOwnToken && !isFromThisMachine(ends))) {
    throw new HttpError(
      "forbidden",
      "Beyond loopback the admin API is off until admin-token is set.",
    );
  }
  if (token === undefined) return;
  const given = /^Bearer +(.+)$/i.exec(headers.authorization ?? "")?.[1];
  if (given !== undefined && timingSafeEqual(digest(given), digest(token))) return;
  const problem = given === undefined ? "The admin token is needed." : "The admin token is wrong.";
  throw new HttpError("unauthenticated", problem);
}

function isFromThisMachine({ localAddress, remoteAddress = "" }: Ends): boolean {
  return remoteAddress === localAddress || isLoopback(remoteAddress);
}

/** Any page in the operator's browser can reach loopback: directly, or by rebinding its own name. */
function refuseWebPages(headers: IncomingHttpHeaders): void {
  // An image or a script is fetched with no Origin, but browsers still say whose page asked.
  const { host = "", origin, "sec-fetch-site": site = "none" } = headers;
  const name = URL.parse(`http://${host}`)?.hostname.replace(/^\[|]$/g, "");
  if (!isLoopback(name ?? "")) {
    throw new HttpError("forbidden", "On loopback, the admin API answers only to a loopback Host.");
  }
  const isForeignSite = site !== "none" && site !== "same-origin";
  if (isForeignSite || (origin !== undefined && origin !== `http://${host}`)) {
    throw new HttpError("forbidden", "The admin API does not answer pages of another origin.");
  }
}

function digest(text: string): Buffer {
  return createHash("sha256").update(text).digest();
}
