import { createInterface } from "node:readline";
import { Readable } from "node:stream";
import { describeSystemError } from "@dunlin/access";
import {
  API_PATH,
  endpoints,
  failure,
  type EndpointName,
  type Input,
  type Output,
  type StreamName,
  type views,
} from "@dunlin/admin";
import { StartupError } from "@dunlin/runtime";
import { reachableAt, urlOf } from "../../addresses.ts";
import type { Settings } from "../../settings/schema.ts";
import { JSON_TYPE, STREAM_TYPE } from "../api/openapi.ts";
import { tokenFolders } from "../token/files.ts";
import { findOwnEdge, type Target } from "../token/proof.ts";
import { printable } from "./terminal.ts";

/** The edge itself gives up after 30 s. */
const ANSWER_MS_MAX = 40_000;

type ListName = "listClients" | "listSessions" | "listRetained" | "listGroups";

export class ApiClient {
  readonly target: Promise<Target>;
  private readonly base: string;

  /** With no `url`, it asks the edge that the same settings would start. */
  constructor(settings: Settings, url: string | undefined) {
    const base = url ?? urlOf("http", reachableAt(settings.host), settings["admin-port"]);
    if (!/^https?:\/\/[^@]+$/.test(base) || !URL.canParse(base)) {
      throw new StartupError("--url must be like http://127.0.0.1:9080, with no user or password.");
    }
    this.base = base.replace(/\/+$/, "");
    const token = settings["admin-token"];
    this.target =
      token === undefined
        ? findOwnEdge(this.base, tokenFolders(settings))
        : Promise.resolve({ base: this.base, token });
  }

  async call<Name extends Exclude<EndpointName, StreamName>>(
    name: Name,
    input: Input<Name>,
  ): Promise<Output<Name>> {
    const response = await this.send(name, input, JSON_TYPE);
    return (await response.json().catch((cause: unknown) => {
      throw new StartupError(`The answer from ${this.base} was cut short.`, { cause });
    })) as Output<Name>;
  }

  /** Up to `countMax` items, a page at a time. */
  async *pages<Name extends ListName>(
    name: Name,
    input: Input<Name>,
    countMax = Infinity,
  ): AsyncGenerator<Output<Name>> {
    const pageMax = name === "listGroups" ? 100 : 1000;
    let after: string | undefined;
    let left = countMax;
    do {
      const page = await this.call(name, { ...input, after, limit: Math.min(left, pageMax) });
      yield page;
      const { items, next } = page as views.Page<unknown>;
      left -= items.length;
      after = next;
    } while (after !== undefined && left > 0);
  }

  /** Never ends by itself, so its end is a failure. */
  async *stream<Name extends StreamName>(
    name: Name,
    input: Input<Name>,
  ): AsyncGenerator<Output<Name>> {
    const response = await this.send(name, input, STREAM_TYPE);
    const ended = new StartupError("The edge ended the stream.");
    try {
      for await (const line of createInterface(Readable.fromWeb(response.body!))) {
        yield JSON.parse(line) as Output<Name>;
      }
    } catch (cause) {
      ended.cause = cause;
    }
    throw ended;
  }

  private async send(name: EndpointName, input: object, expectedType: string): Promise<Response> {
    const { method, path } = endpoints[name];
    const given = Object.entries(input).filter(([, value]) => value !== undefined);
    const query = method === "POST" ? "" : `?${new URLSearchParams(given).toString()}`;
    const { base, token } = await this.target;
    const patience = new AbortController();
    const timer = setTimeout(() => patience.abort(new Error("no answer came")), ANSWER_MS_MAX);
    const response = await fetch(base + API_PATH + path + query, {
      method,
      headers: {
        "content-type": JSON_TYPE,
        ...(token && { authorization: `Bearer ${token}` }),
      },
      body: method === "POST" ? JSON.stringify(input) : undefined,
      redirect: "manual",
      signal: patience.signal,
    })
      .catch((error: Error) => {
        const cause = describeSystemError(error.cause ?? error);
        throw new StartupError(
          `Cannot reach ${this.base} (${cause}): is Dunlin running, and is that its admin port?`,
        );
      })
      .finally(() => clearTimeout(timer));
    if (response.ok && response.headers.get("content-type") === expectedType) return response;

    const { data } = failure.safeParse(await response.json().catch(() => undefined));
    if (response.status === 401) {
      throw new StartupError(
        "The admin token is missing or wrong: give it with --admin-token-file or DUNLIN_ADMIN_TOKEN. " +
          "If the broker has no admin-token, run this as its user, or with its --data-dir.",
      );
    }
    throw new StartupError(
      data
        ? printable(data.error)
        : `${this.base} is not the admin port of an edge (HTTP ${response.status}).`,
    );
  }
}
