import type { DocumentNode } from "../files/document.ts";
import { faultAt, type TextFile } from "../files/text-file.ts";

/** Stands for every client that has no name. */
export const ANONYMOUS = "$anonymous";

/** Letters and digits, with what joins them in ids, addresses and wildcards. */
const ORDINARY_NAME = /^[\p{L}\p{N}_?*][\p{L}\p{M}\p{N}_.@:/+=?*-]*(?<![.:+])$/u;

export interface UserName {
  readonly name: string;
  readonly line: number;
}

/**
 * One name or a list of them. To YAML, nearly any slip in a list is one odd name, and the users who
 * were meant would be left out with no sign. So an odd name must be in quotes.
 */
export function userNames(file: TextFile, key: string, node: DocumentNode): UserName[] {
  return (node.items ?? [node]).map((item) => {
    const problem = nameProblem(item, item === node);
    if (problem !== undefined) throw faultAt(file.path, item.line, `"${key}" ${problem}`);
    return { name: item.text!, line: item.line };
  });
}

function nameProblem({ text, style }: DocumentNode, isAlone: boolean): string | undefined {
  const list = "must be a list, such as [a, b]";
  if (text === undefined) return `${list}, of names alone`;
  if (text === "")
    return isAlone ? "names nobody; if that is meant, write []" : "has an empty name";
  if (style === "lines") return `${list}; on separate lines, each name needs a "- " before it`;
  if (isAlone && text.includes(",")) return list;
  if (text === ANONYMOUS) return undefined;

  const name = JSON.stringify(text);
  if (/^\$anon\w*$/i.test(text)) return `has ${name}; for clients with no name, write ${ANONYMOUS}`;
  if (/^\$\{.*\}$|^\{\{.*\}\}$/.test(text))
    return `has ${name}, a placeholder that nothing fills in`;
  if (style === "quoted" || (ORDINARY_NAME.test(text) && !/^null$/i.test(text))) return undefined;
  return `${list}; if ${name} is really one name, put it in straight quotes`;
}
