import { eachLine, faultAt, type TextFile } from "./text-file.ts";

export interface PemBlock {
  /** Such as "CERTIFICATE". */
  readonly label: string;
  readonly line: number;
  readonly pem: string;
}

/** Without the text around them, or the indentation and blank lines that pasting adds. */
export function pemBlocks(file: TextFile): PemBlock[] {
  const blocks: PemBlock[] = [];
  let open: { label: string; line: number; pem: string } | undefined;
  for (const { number, text } of eachLine(file)) {
    const label = /^-----BEGIN (.+)-----$/.exec(text)?.[1];
    if (label !== undefined && open) break;
    if (label !== undefined) open = { label, line: number, pem: "" };
    if (open === undefined) continue;
    open.pem += `${text}\n`;
    if (!text.startsWith("-----END ")) continue;
    blocks.push(open);
    open = undefined;
  }
  if (open) throw faultAt(file.path, open.line, 'this block has no "END" line');
  return blocks;
}
