import fc from "fast-check";
import { expect, test } from "vitest";
import { ByteReader } from "./byte-reader.ts";
import { ByteWriter } from "./byte-writer.ts";
import { SEEDED } from "./packets.testing.ts";
import { VARINT_MAX } from "./wire.ts";

const SOURCES = [3, 7].map((step) =>
  Buffer.from(new Uint8Array(4096).map((_, at) => at * step).buffer),
);

test("a split take gives the last range as a view of its source, and all before it apart", () => {
  const [writer, source] = [new ByteWriter(), Buffer.alloc(100_000, "payload")];
  writer.u16(0x0102);
  writer.copy(source, 7, source.length);

  const [head, tail] = writer.takeSplit();

  expect([[...head], tail.byteOffset, tail.length, writer.size]).toEqual([[1, 2], 7, 99_993, 0]);
  expect(tail.buffer).toBe(source.buffer);
});

test("any mix of writes, runs and takes gives the bytes of a plain list", () => {
  const step = fc.record({
    kind: fc.constantFrom("u8", "jump", "continue", "continue", "patch", "patch", "take", "split"),
    source: fc.constantFrom(...SOURCES),
    start: fc.nat(200),
    size: fc.oneof(fc.nat(3), fc.nat(100), fc.nat(1500)),
  });
  fc.assert(
    fc.property(fc.array(step, { size: "medium" }), (steps) => {
      const writer = new ByteWriter();
      const taken: Buffer[] = [];
      const expected: number[][] = [[]];
      let end = 0;
      for (const { kind, source, start, size } of steps) {
        if (kind === "take") {
          taken.push(writer.take());
          expected.push([]);
        } else if (kind === "split") {
          taken.push(Buffer.concat(writer.takeSplit()));
          expected.push([]);
        } else if (kind === "patch") {
          const from = Math.min(end, source.length - size - 2);
          const at = start % (size + 1);
          writer.copyPatched(source, from, (end = from + size + 2), from + at, 0x0100 + start);
          expected.at(-1)!.push(...[...source.subarray(from, end)].toSpliced(at, 2, 1, start));
        } else if (kind === "u8") {
          writer.u8(start);
          expected.at(-1)!.push(start);
        } else {
          const from = kind === "jump" ? start : end;
          end = Math.min(from + size, source.length);
          writer.copy(source, from, end);
          expected.at(-1)!.push(...source.subarray(from, end));
        }
        expect(writer.size).toBe(expected.at(-1)!.length);
      }
      // Compared last, so that a later write into an earlier result would show.
      expect([...taken, writer.take()].map((each) => each.toString("hex"))).toEqual(
        expected.map((each) => Buffer.from(each).toString("hex")),
      );
    }),
    SEEDED,
  );
});

test("the reader reads what the writer wrote", () => {
  const field = fc.oneof(
    fc.tuple(fc.constant("u8"), fc.nat(0xff)),
    fc.tuple(fc.constant("u16"), fc.nat(0xffff)),
    fc.tuple(fc.constant("u32"), fc.nat(0xffff_ffff)),
    fc.tuple(fc.constant("f64"), fc.double()),
    fc.tuple(fc.constant("varint"), fc.nat(VARINT_MAX)),
    fc.tuple(
      fc.constant("varint"),
      fc.constantFrom(127, 128, 16_383, 16_384, 2_097_151, 2_097_152),
    ),
    fc.tuple(fc.constant("text"), fc.string({ unit: "binary" })),
    fc.tuple(fc.constant("text"), fc.string({ size: "medium" })),
  );
  fc.assert(
    fc.property(fc.array(field), (fields) => {
      const writer = new ByteWriter();
      for (const [type, value] of fields) writer[type](value as never);
      const reader = new ByteReader(writer.take());
      expect(fields.map(([type]) => [type, reader[type]()])).toEqual(fields);
      expect(reader.remaining).toBe(0);
    }),
    SEEDED,
  );
});

test("a lone run is taken without a copy", () => {
  const writer = new ByteWriter();
  writer.copy(SOURCES[0], 10, 1000);
  writer.copy(SOURCES[0], 1000, 3000);
  const taken = writer.take();
  expect(taken.buffer).toBe(SOURCES[0].buffer);
  expect([taken.byteOffset, taken.length]).toEqual([10, 2990]);
});

test("a small result keeps neither a large source nor a large buffer alive", () => {
  const large = Buffer.alloc(100_000);
  const writer = new ByteWriter();
  writer.copy(large, 0, 10);
  expect(writer.take().buffer).not.toBe(large.buffer);

  writer.append(large);
  writer.take();
  writer.u8(1);
  expect(writer.take().buffer.byteLength).toBeLessThanOrEqual(Buffer.poolSize);
});

test("a value that does not fit is refused, with nothing written", () => {
  const writer = new ByteWriter();
  expect(() => writer.varint(VARINT_MAX + 1)).toThrow(RangeError);
  expect(() => writer.varint(-1)).toThrow(RangeError);
  expect(() => writer.text("é".repeat(40_000))).toThrow(RangeError);
  expect(writer.size).toBe(0);
});

test("a uint holds any safe integer, in seven bits to a byte", () => {
  const edges = [
    0,
    127,
    128,
    VARINT_MAX,
    VARINT_MAX + 1,
    2 ** 32,
    2 ** 35,
    Number.MAX_SAFE_INTEGER,
  ];
  for (const value of [...edges, ...fc.sample(fc.maxSafeNat(), SEEDED)]) {
    const writer = new ByteWriter();
    writer.uint(value);
    expect(writer.size).toBe(Math.ceil(value.toString(2).length / 7));
    expect(new ByteReader(writer.take()).uint()).toBe(value);
  }
  expect(() => new ByteWriter().uint(-1)).toThrow(RangeError);
});

test("sized bytes can be read back before they are taken, at the offsets that they keep", () => {
  const writer = new ByteWriter();
  const parts = [3, 0, 200, 4096].map((size) => SOURCES[0]!.subarray(0, size));

  const ends = parts.map((part) => {
    const start = writer.size;
    writer.sized(part);
    const reader = writer.readerFrom(start);
    expect([reader.sized(), reader.remaining]).toEqual([part, 0]);
    return reader.at;
  });

  const taken = writer.take();
  expect(parts.map(({ length }, at) => taken.subarray(ends[at]! - length, ends[at]))).toEqual(
    parts,
  );
  expect(() => new ByteReader(taken, 0, 3).sized()).toThrow(/cut short/);
});
