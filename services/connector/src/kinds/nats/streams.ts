import { coalesced } from "@dunlin/runtime";
import { apiPrefix } from "@dunlin/wire";
import type { StreamInfo } from "@nats-io/jetstream";
import { PermissionViolationError, RequestError } from "@nats-io/transport-node";
import { isReservedSubject } from "../../config/reserved-subjects.ts";
import { describe } from "../health.ts";
import type { Connection } from "./connection.ts";
import { overlap } from "./subjects.ts";

const TIMEOUT_MS = 5000;

interface Stream {
  readonly name: string;
  readonly subjects: readonly string[];
}

interface Page {
  readonly streams?: readonly StreamInfo[];
  readonly missing?: readonly string[];
  readonly limit: number;
  readonly total: number;
  readonly error?: { readonly description: string };
}

/** The user's streams, as they were last listed. Dunlin's own, and KV buckets, are never among them. */
export class Streams {
  #all: readonly Stream[] = [];
  /** Why the last listing may lack some. */
  problem: string | undefined = "the streams have not been listed yet";
  /** A user who may only publish can still fill a stream. */
  mayList = true;
  /** All their subjects as one expression, which each message is tried against. */
  #subjects = expressionOf([]);
  readonly refresh = coalesced(() => this.#list());

  constructor(
    private readonly connection: Connection,
    private readonly domain: string | undefined,
  ) {}

  holds(subject: string): boolean {
    return this.#subjects.test(subject);
  }

  /** The streams that hold some of these subjects. */
  holding(patterns: readonly string[]): Stream[] {
    return this.#all.filter(({ subjects }) =>
      subjects.some((subject) => patterns.some((pattern) => overlap(subject, pattern))),
    );
  }

  async #list(): Promise<void> {
    if (!this.mayList) return;
    const subject = `${apiPrefix(this.domain)}.STREAM.LIST`;
    try {
      const all: Stream[] = [];
      let isWhole = true;
      for (let offset = 0, total = 1; offset < total;) {
        // The library's own listing does not tell of streams that are without a leader.
        const request = JSON.stringify({ offset });
        const answer = await this.connection.client.request(subject, request, {
          timeout: TIMEOUT_MS,
        });
        const page = answer.json<Page>();
        if (page.error) throw new Error(page.error.description);
        for (const { config } of page.streams ?? []) {
          const subjects = config.subjects?.filter((each) => !isReservedSubject(each)) ?? [];
          all.push({ name: config.name, subjects });
        }
        isWhole &&= !page.missing?.length;
        [offset, total] = [offset + page.limit, page.total];
      }
      this.#all = all;
      this.#subjects = expressionOf(all.flatMap(({ subjects }) => subjects));
      this.problem = isWhole ? undefined : "a stream has no leader";
    } catch (error) {
      const cause = error instanceof RequestError ? error.cause : error;
      if (cause instanceof PermissionViolationError) this.mayList = false;
      const isOff = error instanceof RequestError && error.isNoResponders();
      this.problem = isOff
        ? 'JetStream does not answer; for plain NATS, set "jetstream: false"'
        : `cannot list the streams: ${describe(error)}`;
    }
  }
}

function expressionOf(patterns: readonly string[]): RegExp {
  const sourceOf = (token: string): string =>
    token === "*" ? "[^.]+" : token === ">" ? ".+" : token.replace(/[$()*+?[\\\]^{|}]/g, "\\$&");
  const sources = patterns.map((pattern) => pattern.split(".").map(sourceOf).join("\\."));
  return new RegExp(`^(?:${sources.join("|")})$`, "s");
}
