import { createInterface } from "node:readline";
import { Readable } from "node:stream";
import { expect, onTestFinished } from "vitest";
import {
  endpoints,
  type EndpointName,
  type Input,
  type Output,
  type StreamName,
} from "@dunlin/admin";
import { BUNDLE, runJob } from "../cli/command.ts";
import { Mailbox } from "../support/mailbox.ts";
import { LOOPBACK } from "../support/ports.ts";

type Edge = { readonly adminPort: number; readonly ownToken?: string };

export const adminUrl = ({ adminPort }: Edge, path: string) =>
  `http://${LOOPBACK}:${adminPort}${path}`;

/** What a request of a test's own needs, if the edge has authentication or rules. */
export const adminHeaders = ({ ownToken }: Edge): Record<string, string> =>
  ownToken === undefined ? {} : { authorization: `Bearer ${ownToken}` };

export function send(edge: Edge, name: EndpointName, input: object, signal?: AbortSignal) {
  const { method, path } = endpoints[name];
  const url = adminUrl(edge, `/api/v1${path}`);
  const given = Object.entries(input).filter(([, value]) => value !== undefined);
  const headers = { "content-type": "application/json", ...adminHeaders(edge) };
  if (method !== "POST")
    return fetch(`${url}?${new URLSearchParams(given)}`, { method, headers, signal });
  return fetch(url, { method, headers, body: JSON.stringify(input) });
}

/** Also checks that the answer is exactly what the OpenAPI document says. */
function conforming<Name extends EndpointName>(name: Name, answer: unknown) {
  expect(endpoints[name].response.parse(answer)).toEqual(answer);
  return answer as Output<Name>;
}

export async function call<Name extends EndpointName>(edge: Edge, name: Name, input: Input<Name>) {
  const response = await send(edge, name, input);
  const text = await response.text();
  expect(response.status, text).toBe(200);
  return conforming(name, JSON.parse(text));
}

export async function refused(edge: Edge, name: EndpointName, input: object) {
  const response = await send(edge, name, input);
  return `${response.status} ${((await response.json()) as { error: string }).error}`;
}

type ListName = "listClients" | "listSessions" | "listRetained" | "browseRetained" | "listGroups";

export async function allPages<Name extends ListName>(edge: Edge, name: Name, input: Input<Name>) {
  const pages: Output<Name>["items"][] = [];
  let after: string | undefined;
  do {
    const page: Output<ListName> = await call(edge, name, { ...input, after });
    pages.push(page.items);
    after = page.next;
  } while (after !== undefined);
  return pages;
}

/** Resolves once the stream is ready. */
export async function openStream<Name extends StreamName>(
  edge: Edge,
  name: Name,
  input: Input<Name>,
) {
  const controller = new AbortController();
  onTestFinished(() => controller.abort());
  const response = await send(edge, name, input, controller.signal);
  expect(response.status).toBe(200);
  const events = new Mailbox<unknown>(`an event of ${name}`);
  createInterface(Readable.fromWeb(response.body!))
    .on("line", (line) => line.includes('"type":"alive"') || events.put(JSON.parse(line)))
    .on("error", (error) => events.close(String(error)));
  const next = async () => conforming(name, await events.take());
  expect(await next()).toEqual({ type: "ready" });
  return { next, close: () => controller.abort() };
}

export function startCommand(edge: Edge, ...args: string[]) {
  return runJob(process.execPath, [BUNDLE, ...args, `--admin-port=${edge.adminPort}`]);
}

/** Runs a command that must succeed, and gives its output. */
export async function succeed(...args: string[]): Promise<string> {
  const job = runJob(process.execPath, [BUNDLE, ...args]);
  expect(await job.ended(), job.stderr).toBe(0);
  return job.stdout;
}

export const command = (edge: Edge, ...args: string[]) =>
  succeed(...args, `--admin-port=${edge.adminPort}`);

/** Each sample by its name and labels. */
export const scrape = (process: Edge) => scrapeWith(process, {});

export async function scrapeWith(
  process: Edge,
  headers: Record<string, string>,
): Promise<Record<string, number>> {
  const text = await (await fetch(adminUrl(process, "/metrics"), { headers })).text();
  const samples = [...text.matchAll(/^([^#].*) (\S+)$/gm)];
  return Object.fromEntries(samples.map(([, name, value]) => [name, Number(value)]));
}
