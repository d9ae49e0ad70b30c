import { once } from "node:events";
import { mkdtempSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { stringify } from "yaml";
import type { views } from "@dunlin/admin";
import { call } from "../operations/admin.ts";
import type { Dunlin } from "../support/dunlin.ts";
import { LOOPBACK } from "../support/ports.ts";
import { until } from "../support/until.ts";

export interface Posted {
  readonly id: string;
  readonly time: string;
  readonly tenant: string;
  readonly topic: string;
  readonly clientId: string | null;
  readonly user: string | null;
  readonly qos: number;
  readonly retain: boolean;
  readonly payload: string;
  readonly properties: Record<string, unknown>;
  readonly traceparent?: string;
}

/** A webhook endpoint, on which each path is one connector's. */
export async function startEndpoint() {
  const taken = new Map<string, Posted[]>();
  /** By path, the status to answer with, if not 200. */
  const answers = new Map<string, (messages: Posted[]) => number>();
  const of = (path: string) => taken.get(path) ?? taken.set(path, []).get(path)!;
  const server = createServer((request, response) => {
    const chunks: Buffer[] = [];
    request.on("data", (chunk) => chunks.push(chunk));
    request.on("end", () => {
      const path = request.url!.slice(1);
      const { messages } = JSON.parse(Buffer.concat(chunks).toString());
      response.statusCode = answers.get(path)?.(messages) ?? 200;
      if (response.statusCode === 200) of(path).push(...messages);
      response.end();
    });
  });
  await once(server.listen(0, LOOPBACK), "listening");
  const { port } = server.address() as AddressInfo;
  return {
    of,
    answers,
    /** An entry of a connectors file, which sends to a path of its own name. */
    hook: (name: string, out: string[], more: object = {}) => ({
      [name]: { type: "webhook", url: `http://${LOOPBACK}:${port}/${name}`, out, ...more },
    }),
    /** All that the path has taken, once that is at least so many. */
    received: (path: string, count: number) =>
      until(`${count} messages at /${path}`, () => of(path).length >= count && of(path)),
    close: () => void server.close().closeAllConnections(),
  };
}

export function scratchFolder() {
  const folder = mkdtempSync(join(tmpdir(), "dunlin-connectors-"));
  return {
    folder,
    /** Gives its path. Anything but a string is written as YAML. */
    write(name: string, contents: string | object) {
      const path = join(folder, name);
      writeFileSync(`${path}.new`, typeof contents === "string" ? contents : stringify(contents));
      renameSync(`${path}.new`, path);
      return path;
    },
    remove: () => rmSync(folder, { recursive: true, force: true }),
  };
}

export const connectorsOf = async (edge: Dunlin) => (await call(edge, "listConnectors", {})).items;

export function untilConnector(
  edge: Dunlin,
  name: string,
  isSo: (connector: views.Connector) => boolean,
) {
  return until(`${name} to be ${String(isSo)}`, async () =>
    (await connectorsOf(edge)).find((each) => each.name === name && isSo(each)),
  );
}
