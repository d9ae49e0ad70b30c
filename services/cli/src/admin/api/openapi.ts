import { z } from "zod";
import { API_PATH, endpoints, failure, type Endpoint } from "@dunlin/admin";
import manifest from "../../../../../package.json" with { type: "json" };

export const JSON_TYPE = "application/json";
export const STREAM_TYPE = "application/x-ndjson";

export function openApiDocument(): object {
  const paths: Record<string, Record<string, object>> = {};
  for (const [name, endpoint] of Object.entries<Endpoint>(endpoints)) {
    (paths[API_PATH + endpoint.path] ??= {})[endpoint.method.toLowerCase()] = operation(
      name,
      endpoint,
    );
  }
  return {
    openapi: "3.1.0",
    info: { title: "Dunlin admin API", version: manifest.version },
    // The empty requirement is for a broker on loopback that has no token, authentication or rules.
    security: [{ token: [] }, {}],
    components: { securitySchemes: { token: { type: "http", scheme: "bearer" } } },
    paths,
  };
}

function operation(operationId: string, endpoint: Endpoint): object {
  const { method, summary, request, response, isStream } = endpoint;
  const input = z.toJSONSchema(request, { io: "input" });
  const parameters = Object.entries(input.properties ?? {}).map(([name, schema]) => ({
    name,
    in: "query",
    required: input.required?.includes(name) ?? false,
    schema,
  }));
  return {
    operationId,
    summary,
    ...(method === "POST"
      ? { requestBody: { required: true, content: { [JSON_TYPE]: { schema: input } } } }
      : { parameters }),
    responses: {
      200: isStream
        ? reply("One JSON value a line, until either side closes.", STREAM_TYPE, response)
        : reply("Done.", JSON_TYPE, response),
      default: reply("Refused or failed.", JSON_TYPE, failure),
    },
  };
}

function reply(description: string, type: string, schema: z.ZodType): object {
  return { description, content: { [type]: { schema: z.toJSONSchema(schema) } } };
}
