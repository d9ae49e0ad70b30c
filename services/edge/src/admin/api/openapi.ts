import { z } from "zod";
import { API_PATH, endpoints, failure, JSON_TYPE, STREAM_TYPE, type Endpoint } from "@dunlin/admin";

const SCOPES: Record<Endpoint["scope"], string> = {
  tenant: "For a tenant's operator, `tenant` is that tenant.",
  narrowed: "A tenant's operator is shown only what is that tenant's.",
  cluster: "A tenant's operator is refused.",
};

/**
 * From zod's own JSON Schemas. @hono/zod-openapi 1.6 gets ours wrong: it documents a QoS as always 0,
 * and each number in a query as nullable.
 */
export function openApiDocument(version: string): object {
  const paths: Record<string, Record<string, object>> = {};
  for (const [name, endpoint] of Object.entries<Endpoint>(endpoints)) {
    const methods = (paths[API_PATH + endpoint.path] ??= {});
    methods[endpoint.method.toLowerCase()] = operation(name, endpoint);
  }
  return {
    openapi: "3.1.0",
    info: { title: "Dunlin admin API", version },
    // The empty requirement is for a broker on loopback that has no token, authentication or rules.
    security: [{ token: [] }, {}],
    components: { securitySchemes: { token: { type: "http", scheme: "bearer" } } },
    paths,
  };
}

function operation(operationId: string, endpoint: Endpoint): object {
  const { method, summary, role, scope, request, response, isStream } = endpoint;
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
    description: `It needs the role ${role}. ${SCOPES[scope]}`,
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
