// The admin API. The server's validation, the OpenAPI document and the commands' types all come
// from these tables. Topics and client ids travel in the query, since a path cannot carry "..".
import { z } from "zod";
import { clientEndpoints } from "./clients.ts";
import { clusterEndpoints } from "./cluster.ts";
import { connectorEndpoints } from "./connectors.ts";
import { messageEndpoints } from "./messages.ts";
import { registryEndpoints } from "./registry.ts";
import { retainedEndpoints } from "./retained.ts";

export const API_PATH = "/api/v1";
export const JSON_TYPE = "application/json";
export const STREAM_TYPE = "application/x-ndjson";

export const endpoints = {
  ...clusterEndpoints,
  ...clientEndpoints,
  ...retainedEndpoints,
  ...connectorEndpoints,
  ...messageEndpoints,
  ...registryEndpoints,
};

export const failure = z.object({ error: z.string().describe("The cause, as a sentence.") });

/** The first thing wrong with a value, and where in the value it is. */
export function firstProblem({ issues }: z.ZodError): string {
  const { path, message } = issues[0]!;
  return path.length === 0 ? message : `${path.join(".")}: ${message}`;
}

export type EndpointName = keyof typeof endpoints;
export type StreamName = "watch" | "trace";
export type ListName = Extract<EndpointName, `list${string}` | "browseRetained">;
/** As a caller gives it, and as a handler gets it. */
export type Input<Name extends EndpointName> = z.input<(typeof endpoints)[Name]["request"]>;
export type Parsed<Name extends EndpointName> = z.output<(typeof endpoints)[Name]["request"]>;
export type Output<Name extends EndpointName> = z.output<(typeof endpoints)[Name]["response"]>;
