import { ApiClient, ApiError } from "@dunlin/admin";
import { StartupError } from "@dunlin/runtime";
import { reachableAt, urlOf } from "../../addresses.ts";
import type { Settings } from "../../settings/schema.ts";
import { adminScheme, trustInAuthorities, trustInOwnPort } from "../tls.ts";
import { tokenFolders } from "../token/own-token.ts";
import { findOwnEdge } from "../token/proof.ts";
import { printable } from "./terminal.ts";

const TOKEN_ADVICE =
  "The admin token is missing or wrong: give it with --admin-token-file or DUNLIN_ADMIN_TOKEN. " +
  "If the broker has no admin-token, run this as its user, or with its --data-dir.";

/** With no `url`, it asks the edge that the same settings would start. */
export async function connectToApi(
  settings: Settings,
  url: string | undefined,
): Promise<ApiClient> {
  const authorities = trustInAuthorities(settings);
  const scheme = authorities === undefined ? adminScheme(settings) : "https";
  const given = url ?? urlOf(scheme, reachableAt(settings.host), settings["admin-port"]);
  if (!/^https?:\/\/[^@]+$/.test(given) || !URL.canParse(given)) {
    throw new StartupError("--url must be like http://127.0.0.1:9080, with no user or password.");
  }
  const base = given.replace(/\/+$/, "");
  const own = url === undefined ? trustInOwnPort(settings) : undefined;
  const trust = own ?? authorities;
  const token = settings["admin-token"];
  if (token !== undefined) return new ApiClient({ base, token, trust });
  return new ApiClient({ ...(await findOwnEdge(base, tokenFolders(settings), own)), trust });
}

/** Turns a failed call into the sentence that ends the command. Any other error is left as it is. */
export function forTerminal(cause: unknown): unknown {
  if (!(cause instanceof ApiError)) return cause;
  return new StartupError(cause.status === 401 ? TOKEN_ADVICE : printable(cause.message), {
    cause,
  });
}
