import { StartupError } from "@dunlin/runtime";
import { decodeText } from "./text-file.ts";

/** No password in MQTT is longer, and no header. */
export const SECRET_BYTES_MAX = 64 * 2 ** 10;

export const PLACEHOLDER_ADVICE =
  "holds a placeholder that nothing filled in, which anyone could guess: give the secret itself";

/** As shells, templates and deployment tools write a value that they are to fill in. */
const PLACEHOLDERS: readonly RegExp[] = [
  /^\$+(\{.*\}|\(.*\)|\[.*\])$/, // ${X}, ${X:-y}, ${{ x }}, $(X)
  // A real password may start with "$", so digits count only in what is spelt like a variable.
  /^\$+([A-Z_][A-Z\d_]*|[A-Za-z_]+|[a-z][a-z\d]*(_[a-z\d]+)+|[Ee]nv:\w+)$/,
  /^(\{\{.*\}\}|\{%.*%\}|<%.*%>|\(\(.*\)\)|\[\[.*\]\]|[#%@]\{.*\}#?|`.* .*`)$/,
  /^(%+[A-Za-z_][\w.-]*%+|%\(\w+\)s|@+[A-Z_][A-Z\d_]*@+|__[A-Z][A-Z\d_]*__)$/,
  /^(\{\$?[A-Za-z_][A-Za-z_.:-]*\}|<+[A-Za-z][\w .:/#-]*>+)$/, // {token}, <your token>
  /^!(secret|env|env_var|vault|ref|sub) /i,
];

/** Whether a secret is nothing but a placeholder, in quotes or not. */
export function isPlaceholder(secret: string): boolean {
  const bare = secret.trim().replace(/^(["'])(.*)\1$/, "$2");
  return PLACEHOLDERS.some((pattern) => pattern.test(bare));
}

/** Also looks at the secrets within a URL: its user or token, its password and its query. */
export function holdsPlaceholder(text: string): boolean {
  const userInfo = /^\s*(?:\w+:\/\/|(?=[^@]*@[\w.-]+:\d+\s*$))([^@]*)@/.exec(text)?.[1] ?? "";
  const query = URL.parse(text)?.searchParams.values() ?? [];
  return [text, userInfo, userInfo.replace(/^[^:]*:/, ""), ...query].some(isPlaceholder);
}

/** All of it, spaces too, but for a byte-order mark and the blank lines that editors add. */
export function toSecret(bytes: Buffer, what: string): string {
  const [secret = "", ...rest] = decodeText(bytes).split("\n");
  if (!/^[^\0\uFFFD]+$/.test(secret) || rest.some((line) => line.trim() !== "")) {
    throw new StartupError(`${what} must be one line of UTF-8 text.`);
  }
  if (isPlaceholder(secret)) throw new StartupError(`${what} ${PLACEHOLDER_ADVICE}.`);
  return secret;
}
