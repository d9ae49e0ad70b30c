import { CHALLENGE_HEADER, PROOF_HEADER, PROOF_PATH, proofOf } from "@dunlin/admin";
import { Routes } from "@dunlin/telemetry";
import { Api, type ApiOptions } from "./api.ts";
import { consoleRoutes } from "./console.ts";

/** What an edge serves on the admin port, besides the probes and metrics that a matcher has too. */
export function operatorRoutes(options: ApiOptions): Routes[] {
  const proof = options.isOwnToken ? [proofRoutes(options.token!)] : [];
  return [consoleRoutes(), new Api(options).routes(), ...proof];
}

/** Only for a random token: a proof would let anyone test guesses at one that a person chose. */
function proofRoutes(token: string): Routes {
  return new Routes().get(PROOF_PATH, ({ env, req, body }) => {
    const { localAddress = "", localPort = 0 } = env.incoming.socket;
    const proof = proofOf(token, localAddress, localPort, req.header(CHALLENGE_HEADER) ?? "");
    return body(null, 204, { [PROOF_HEADER]: proof });
  });
}
