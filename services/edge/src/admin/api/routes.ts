import { CHALLENGE_HEADER, PROOF_HEADER, PROOF_PATH, proofOf } from "@dunlin/admin";
import { Routes } from "@dunlin/telemetry";
import { Api, type ApiOptions } from "./api.ts";
import { consoleRoutes } from "./console.ts";
import { tokenIn } from "./guard.ts";
import type { Operators } from "./operators.ts";

/** What an edge serves on the admin port, besides the probes. They go before the route of /metrics. */
export function operatorRoutes(options: ApiOptions, ownToken: string | undefined): Routes[] {
  const proof = ownToken === undefined ? [] : [proofRoutes(ownToken)];
  return [metricsGuard(options.operators), consoleRoutes(), new Api(options).routes(), ...proof];
}

/** Metrics name every connector and count all traffic, and a tenant's operator can reach this port. */
function metricsGuard(operators: Operators): Routes {
  return new Routes().get("/metrics", async ({ env, text }, next) => {
    const operator = operators.find(tokenIn(env.incoming.headers) ?? "");
    const seesCluster = operator !== undefined && operator.tenant === undefined;
    if (seesCluster || !operators.includeTenants) return next();
    const why = "A tenant has an operator, so /metrics needs the token of one who has no tenant.\n";
    return text(why, 401, { "www-authenticate": "Bearer" });
  });
}

/** Only for a random token: a proof would let anyone test guesses at one that a person chose. */
function proofRoutes(token: string): Routes {
  return new Routes().get(PROOF_PATH, ({ env, req, body }) => {
    const { localAddress = "", localPort = 0 } = env.incoming.socket;
    const proof = proofOf(token, localAddress, localPort, req.header(CHALLENGE_HEADER) ?? "");
    return body(null, 204, { [PROOF_HEADER]: proof });
  });
}
