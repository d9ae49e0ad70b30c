import { randomBytes } from "node:crypto";
import { lookup } from "node:dns/promises";
import { CHALLENGE_HEADER, PROOF_HEADER, PROOF_PATH, proofOf, type Target } from "@dunlin/admin";
import { urlOf } from "../../addresses.ts";
import { readTokens } from "./own-token.ts";

const ANSWER_MS_MAX = 10_000;

/** The token that the edge at `base` made, if this user has it, and the address that proved it. */
export async function findOwnEdge(base: string, folders: readonly string[]): Promise<Target> {
  const url = new URL(base);
  const port = Number(url.port || 80);
  // With TLS or a path, it is a proxy that listens.
  const isDirect = url.protocol === "http:" && url.pathname === "/";
  const tokens = isDirect ? await readTokens(folders, port) : [];
  if (tokens.length === 0) return { base, token: undefined };

  const host = url.hostname.replace(/^\[|]$/g, "");
  for (const { address } of await lookup(host, { all: true }).catch(() => [])) {
    const direct = urlOf("http", address, port);
    const challenge = randomBytes(16).toString("hex");
    const proof = await askForProof(direct, challenge);
    const token = tokens.find((each) => proofOf(each, address, port, challenge) === proof);
    if (token !== undefined) return { base: direct, token };
  }
  return { base, token: undefined };
}

async function askForProof(base: string, challenge: string): Promise<string | null> {
  try {
    const response = await fetch(base + PROOF_PATH, {
      headers: { [CHALLENGE_HEADER]: challenge },
      redirect: "manual",
      signal: AbortSignal.timeout(ANSWER_MS_MAX),
    });
    await response.body?.cancel();
    return response.headers.get(PROOF_HEADER);
  } catch {
    // The request that follows, with no token, says what is wrong with the address.
    return null;
  }
}
