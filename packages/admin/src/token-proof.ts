// Any program can listen on a port that an edge has left. So before a command sends a token that it
// found in a file, the listener must show that it knows that token already.
import { createHmac } from "node:crypto";

export const PROOF_PATH = "/token-proof";
export const CHALLENGE_HEADER = "dunlin-challenge";
export const PROOF_HEADER = "dunlin-proof";

/** It covers the address that was called, so an impostor gains nothing by asking the real edge. */
export function proofOf(token: string, address: string, port: number, challenge: string): string {
  const unmapped = address.replace(/^::ffff:(?=.*\.)/, "");
  return createHmac("sha256", token).update(`${unmapped} ${port} ${challenge}`).digest("hex");
}
