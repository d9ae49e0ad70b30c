// Any program can listen on a port that an edge has left. So before a command sends a token that it
// found in a file, the listener must show that it knows that token already.
import { createHmac, randomBytes } from "node:crypto";
import { lookup } from "node:dns/promises";
import type { Routes } from "@dunlin/telemetry";
import { urlOf } from "../../addresses.ts";
import { readTokens } from "./files.ts";

const PATH = "/token-proof";
const CHALLENGE_HEADER = "dunlin-challenge";
const PROOF_HEADER = "dunlin-proof";
const ANSWER_MS_MAX = 10_000;

export interface Target {
  /** The admin port's URL, with no slash at its end. */
  readonly base: string;
  readonly token: string | undefined;
}

/** It covers the address that was called, so an impostor gains nothing by asking the real edge. */
function proofOf(token: string, address: string, port: number, challenge: string): string {
  const unmapped = address.replace(/^::ffff:(?=.*\.)/, "");
  return createHmac("sha256", token).update(`${unmapped} ${port} ${challenge}`).digest("hex");
}

/** Only for a random token: a proof would let anyone test guesses at one that a person chose. */
export function proofRoutes(token: string): Routes {
  return {
    [PATH]: {
      GET({ headers, socket: { localAddress = "", localPort = 0 } }) {
        const proof = proofOf(token, localAddress, localPort, String(headers[CHALLENGE_HEADER]));
        return { status: 204, headers: { [PROOF_HEADER]: proof }, body: "" };
      },
    },
  };
}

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
    const response = await fetch(base + PATH, {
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
