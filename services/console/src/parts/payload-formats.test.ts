import fc from "fast-check";
import { expect, test } from "vitest";
import { decodePayload, hexDump, hexToBase64, indentJson, toHex } from "./payload-formats.ts";

test.for([
  ["a null character is UTF-8", "61626300", false, true],
  ["a lone high byte is not", "61ff", false, false],
  ["half a character is not", "00e282", false, false],
  ["unless the rest was cut off", "00e282", true, true],
] as const)("%s", ([, hex, isTruncated, isUtf8]) => {
  const payload = Buffer.from(hex, "hex").toString("base64");
  expect(decodePayload({ payload, encoding: "base64", isTruncated }).isUtf8).toBe(isUtf8);
});

test("JSON keeps its numbers, escapes and keys as they were written", () => {
  expect(indentJson('{"2":12345678901234567891,"1":1.0,"1":[ ],"a":"\\u0041 \\" ,"}')).toBe(
    '{\n  "2": 12345678901234567891,\n  "1": 1.0,\n  "1": [],\n  "a": "\\u0041 \\" ,"\n}',
  );
  expect(indentJson("{oops}")).toBeUndefined();
});

test("JSON is indented as JSON.stringify would", () => {
  const value = fc.jsonValue({ maxDepth: 5, stringUnit: "binary" });
  fc.assert(
    fc.property(value, fc.constantFrom("", "\t"), (json, indent) => {
      expect(indentJson(JSON.stringify(json, null, indent))).toBe(JSON.stringify(json, null, 2));
    }),
  );
});

test("deeply nested JSON grows in proportion", () => {
  const nested = "[".repeat(2000) + "]".repeat(2000);
  expect(indentJson(nested)!.length).toBeLessThan(40 * nested.length);
});

test("a hex dump has offsets, and the bytes that can be printed", () => {
  expect(hexDump(Buffer.from("abc\0efgh\xff", "latin1")).split("\n")).toEqual([
    "0000  61 62 63 00 65 66 67 68  abc.efgh",
    "0008  ff                       .",
  ]);
});

test("hex reads back, and anything else is refused", () => {
  fc.assert(
    fc.property(fc.uint8Array(), (bytes) => {
      expect(hexToBase64(toHex(bytes))).toBe(Buffer.from(bytes).toString("base64"));
    }),
  );
  for (const text of ["f", "f f", "0x41", "gg"]) expect(hexToBase64(text)).toBeUndefined();
});
