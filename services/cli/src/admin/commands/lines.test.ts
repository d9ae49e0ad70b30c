import { Readable } from "node:stream";
import { expect, test } from "vitest";
import { linesOf } from "./lines.ts";

async function read(chunks: Iterable<Buffer>): Promise<string[]> {
  const lines: string[] = [];
  for await (const { text } of linesOf(Readable.from(chunks), "file")) lines.push(text);
  return lines;
}

test("the lines are the same wherever a chunk ends", async () => {
  const bytes = Buffer.from("\ufeffé\r\n\r\n🐦\u2028\r\ufeffb\n\nc");
  for (let at = 1; at < bytes.length; at++) {
    const lines = await read([bytes.subarray(0, at), bytes.subarray(at)]);
    expect(lines).toEqual(["é", "", "🐦\u2028", "\ufeffb", "", "c"]);
  }
});

test("a file that ends within a character is refused", async () => {
  await expect(read([Buffer.of(0x61, 0xc3)])).rejects.toThrow("file is not UTF-8");
});

test("a line that never ends is refused", async () => {
  function* endless(): Generator<Buffer> {
    yield Buffer.from("a\n");
    for (;;) yield Buffer.alloc(1024 * 1024, "x");
  }
  await expect(read(endless())).rejects.toThrow("file, line 2: it is over 64 MiB long.");
});
