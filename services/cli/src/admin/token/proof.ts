import { randomBytes } from "node:crypto";
import { lookup } from "node:dns/promises";
import {
  CHALLENGE_HEADER,
  PROOF_HEADER,
  PROOF_PATH,
  proofOf,
  sendRequest,
  type Target,
  type Trust,
} from "@dunlin/admin";
import { hostOf } from "@dunlin/runtime";
import { urlOf } from "../../addresses.ts";
import { readTokens } from "./own-token.ts";

const ANSWER_MS_MAX = 10_000;

/**
 * The token that the edge at `base` made, if this user has it, and the address that proved it.
 * `trust` must not depend on the name in the URL.
 */
export async function findOwnEdge(
  base: string,
  folders: readonly string[],
  trust: Trust | undefined,
): Promise<Target> {
  const url = new URL(base);
  const scheme = url.protocol.slice(0, -1);
  const port = Number(url.port || (scheme === "http" ? 80 : 443));
  // With a path, or TLS that is not the broker's own, it is a proxy that listens.
  const isDirect = (scheme === "http" || trust !== undefined) && url.pathname === "/";
  const tokens = isDirect ? await readTokens(folders, port) : [];
  if (tokens.length === 0) return { base, token: undefined, trust };

  for (const { address } of await lookup(hostOf(url), { all: true }).catch(() => [])) {
    const direct = urlOf(scheme, address, port);
    const challenge = randomBytes(16).toString("hex");
    const proof = await askForProof(direct, challenge, trust);
    const token = tokens.find((each) => proofOf(each, address, port, challenge) === proof);
    if (token !== undefined) return { base: direct, token, trust };
  }
  return { base, token: undefined, trust };
}

async function askForProof(
  base: string,
  challenge: string,
  trust: Trust | undefined,
): Promise<unknown> {
  try {
    const headers = { [CHALLENGE_HEADER]: challenge };
    const response = await sendRequest(base + PROOF_PATH, { headers, ...trust }, ANSWER_MS_MAX);
    // Only an answer with no body is a proof, and only that leaves the connection fit for more.
    if (response.statusCode === 204) return response.resume().headers[PROOF_HEADER];
    response.destroy();
    return null;
  } catch {
    // The request that follows, with no token, says what is wrong with the address.
    return null;
  }
}
