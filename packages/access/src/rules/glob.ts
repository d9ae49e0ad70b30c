export const ANY_RUN = Symbol("*");
const ANY_ONE = Symbol("?");

/** Literal text, a wildcard, or a variable whose value counts as literal text. */
export type GlobPart<Context = unknown> =
  string | typeof ANY_RUN | typeof ANY_ONE | ((context: Context) => string | undefined);
export type Glob<Context = unknown> = readonly GlobPart<Context>[];

export function parseGlob(text: string): Glob {
  return (text.match(/\*+|\?|[^*?]+/g) ?? []).map((part) =>
    part === "?" ? ANY_ONE : part.startsWith("*") ? ANY_RUN : part,
  );
}

/**
 * Only the latest `*` is ever tried again, so for one glob the time is linear in the text, which
 * a regular expression would not promise. A variable with no value matches nothing.
 */
export function globMatches<Context>(
  glob: Glob<Context>,
  text: string,
  context?: Context,
): boolean {
  let partAt = 0;
  let textAt = 0;
  let retryPartAt = -1;
  let retryTextAt = 0;
  while (partAt < glob.length || textAt < text.length) {
    const part = glob[partAt++];
    if (part === ANY_RUN) {
      if (partAt === glob.length) return true;
      retryPartAt = partAt;
      retryTextAt = textAt;
      continue;
    }
    textAt = part === undefined ? -1 : endOfPart(part, text, textAt, context!);
    if (textAt >= 0) continue;
    if (retryPartAt < 0 || retryTextAt >= text.length) return false;
    partAt = retryPartAt;
    textAt = retryTextAt = endOfCharacter(text, retryTextAt);
  }
  return true;
}

/** -1 if the part does not match at `start`. */
function endOfPart<Context>(
  part: Exclude<GlobPart<Context>, typeof ANY_RUN>,
  text: string,
  start: number,
  context: Context,
): number {
  if (part === ANY_ONE) return start < text.length ? endOfCharacter(text, start) : -1;
  const literal = typeof part === "string" ? part : part(context);
  return literal !== undefined && text.startsWith(literal, start) ? start + literal.length : -1;
}

function endOfCharacter(text: string, start: number): number {
  return start + (text.codePointAt(start)! > 0xffff ? 2 : 1);
}
