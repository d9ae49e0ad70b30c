// The admin API, as the browser calls it. Only types come from the server's table of endpoints:
// its values would bring the broker into the bundle.
import type { API_PATH, endpoints, Input, Output, StreamName } from "@dunlin/admin";

type Table = typeof endpoints;

const apiPath: typeof API_PATH = "/api/v1";

const routes = {
  status: ["GET", "/status"],
  listTenants: ["GET", "/tenants"],
  listClients: ["GET", "/clients"],
  showClient: ["GET", "/client"],
  topClients: ["GET", "/clients/top"],
  recentRefusals: ["GET", "/refused-connects"],
  kickClient: ["DELETE", "/connection"],
  listSessions: ["GET", "/sessions"],
  listRetained: ["GET", "/retained"],
  browseRetained: ["GET", "/retained/tree"],
  getRetained: ["GET", "/retained/message"],
  deleteRetained: ["DELETE", "/retained/message"],
  listGroups: ["GET", "/groups"],
  deleteSession: ["DELETE", "/session"],
  listConnectors: ["GET", "/connectors"],
  listSetAside: ["GET", "/connector/set-aside"],
  retrySetAside: ["POST", "/connector/retry"],
  discardSetAside: ["DELETE", "/connector/set-aside"],
  listDevices: ["GET", "/devices"],
  showDevice: ["GET", "/device"],
  disableDevice: ["POST", "/device/disable"],
  enableDevice: ["POST", "/device/enable"],
  deleteDevice: ["DELETE", "/device"],
  listBans: ["GET", "/bans"],
  addBan: ["POST", "/bans"],
  removeBan: ["DELETE", "/ban"],
  listAudit: ["GET", "/audit"],
  explain: ["GET", "/explain"],
  publish: ["POST", "/publish"],
  watch: ["GET", "/watch"],
  trace: ["GET", "/traces"],
} as const satisfies {
  [Name in keyof Table]?: readonly [Table[Name]["method"], Table[Name]["path"]];
};

export type CallName = Exclude<keyof typeof routes, StreamName>;

/** The edge gives up after 30 s, with a better message. This is for an edge that hangs. */
const ANSWER_MS_MAX = 35_000;
/** The status waits only 2 s for any member, so an edge that takes this long has itself hung. */
const STATUS_MS_MAX = 5000;
/** An idle stream says that it is alive every 3 s, so silence means that the way to it is lost. */
const SILENCE_MS_MAX = 10_000;
const TOKEN_KEY = "dunlin-admin-token";

/** Kept for this tab alone, and sent only in a header. */
export const token = {
  get: (): string | null => sessionStorage.getItem(TOKEN_KEY),
  set: (value: string): void => sessionStorage.setItem(TOKEN_KEY, value),
  forget: (): void => sessionStorage.removeItem(TOKEN_KEY),
};

export class ApiError extends Error {
  /** The status is 0 if no answer came from the API itself. */
  constructor(
    readonly status: number,
    message: string,
  ) {
    super(message);
  }

  static from(error: unknown): ApiError {
    return error instanceof ApiError ? error : new ApiError(0, "This edge is not answering.");
  }

  /** Whether the same request would only be refused again. */
  get isFinal(): boolean {
    return this.status >= 400 && this.status < 500 && ![404, 429].includes(this.status);
  }

  /** Whether the edge is only in trouble, so that its last answer may still be true. */
  get isPassing(): boolean {
    return !this.isFinal && this.status !== 404;
  }
}

export async function call<Name extends CallName>(
  name: Name,
  input: Input<Name>,
  ...signals: AbortSignal[]
): Promise<Output<Name>> {
  const late = AbortSignal.timeout(name === "status" ? STATUS_MS_MAX : ANSWER_MS_MAX);
  const signal = AbortSignal.any([...signals, late]);
  return (await (await send(name, input, signal)).json()) as Output<Name>;
}

export async function* stream<Name extends StreamName>(
  name: Name,
  input: Input<Name>,
  signal: AbortSignal,
): AsyncGenerator<Output<Name>> {
  const silence = new AbortController();
  const unlessSilent = <T>(step: Promise<T>, waitMs = SILENCE_MS_MAX): Promise<T> => {
    const timer = setTimeout(() => silence.abort(), waitMs);
    return step.finally(() => clearTimeout(timer));
  };
  const opening = send(name, input, AbortSignal.any([signal, silence.signal]));
  const { body } = await unlessSilent(opening, ANSWER_MS_MAX);
  const reader = body!.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = "";
  for (let chunk; !(chunk = await unlessSilent(reader.read())).done;) {
    const lines = (unfinished + chunk.value).split("\n");
    unfinished = lines.pop()!;
    for (const line of lines) yield JSON.parse(line) as Output<Name>;
  }
}

async function send(
  name: keyof typeof routes,
  input: object,
  signal: AbortSignal,
): Promise<Response> {
  const [method, path] = routes[name];
  const headers = new Headers();
  if (token.get() !== null) headers.set("authorization", `Bearer ${token.get()}`);
  // Relative, so that a proxy may serve the admin port under a path.
  let url = `.${apiPath}${path}`;
  let body: string | undefined;
  if (method === "POST") {
    headers.set("content-type", "application/json");
    body = JSON.stringify(input);
  } else {
    url += toQuery(input);
  }

  const response = await fetch(url, { method, headers, body, signal });
  if (response.ok) return response;
  const { error } = (await response.json().catch(() => ({}))) as { error?: unknown };
  if (typeof error === "string") throw new ApiError(response.status, error);
  // A proxy's own answer. Its 404, say, does not mean that there is no such client.
  throw new ApiError(0, `No answer came from the admin API, only a ${response.status}.`);
}

export function toQuery(fields: object): string {
  const given = Object.entries(fields).filter(([, value]) => value !== undefined);
  return given.length === 0 ? "" : `?${new URLSearchParams(given).toString()}`;
}
