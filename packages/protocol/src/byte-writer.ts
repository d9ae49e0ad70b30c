import { ByteReader } from "./byte-reader.ts";
import { copyBytes, NO_BYTES } from "./bytes.ts";
import { TEXT_BYTES_MAX, VARINT_MAX, varintSize } from "./wire.ts";

const CAPACITY_MIN = 64;
const FIRST_CAPACITY_MAX = 256 * 1024;

/**
 * What `take` returns may wait on a slow socket, counted by its length alone. So it is copied out of
 * any buffer that is this many times its size, unless that buffer is small anyway.
 */
const WASTE_RATIO_MAX = 4;
const SMALL_BUFFER_BYTES = 1024;

/**
 * Collects big-endian fields and ranges of other buffers. It holds no buffer while empty, so an
 * idle connection's writer costs a few words.
 *
 * Copies are lazy: ranges that follow one another in the same source form one pending run, which is
 * copied once, or not at all if nothing else is written. A source must therefore never change.
 */
export class ByteWriter {
  #buffer = NO_BYTES;
  #filled = 0;
  #firstCapacity = CAPACITY_MIN;
  #runSource = NO_BYTES;
  #runStart = 0;
  #runEnd = 0;
  /** To be made in the copy of the run: each is an offset in its source, and then two bytes. */
  #patches: number[] | undefined;

  get size(): number {
    return this.#filled + this.#runEnd - this.#runStart;
  }

  u8(value: number): void {
    const at = this.#claim(1);
    this.#buffer[at] = value;
  }

  u16(value: number): void {
    const at = this.#claim(2);
    this.#buffer[at] = value >>> 8;
    this.#buffer[at + 1] = value;
  }

  u32(value: number): void {
    const at = this.#claim(4);
    this.#buffer.writeUInt32BE(value, at);
  }

  f64(value: number): void {
    const at = this.#claim(8);
    this.#buffer.writeDoubleBE(value, at);
  }

  /** MQTT's Variable Byte Integer, which holds 28 bits. */
  varint(value: number): void {
    if (value < 0 || value > VARINT_MAX) throw new RangeError(`${value} does not fit a varint`);
    let at = this.#claim(varintSize(value));
    for (; value >= 0x80; value >>>= 7) this.#buffer[at++] = value | 0x80;
    this.#buffer[at] = value;
  }

  /** Like `varint`, for any safe integer that is not negative. */
  uint(value: number): void {
    for (; value > VARINT_MAX; value = Math.floor(value / 0x80)) this.u8((value % 0x80) | 0x80);
    this.varint(value);
  }

  /** Bytes, after their length. */
  sized(source: Buffer): void {
    this.uint(source.length);
    this.append(source);
  }

  /** UTF-8, after its length in two bytes. */
  text(value: string): void {
    const size = Buffer.byteLength(value);
    if (size > TEXT_BYTES_MAX) throw new RangeError(`a text of ${size} bytes is too long`);
    this.u16(size);
    const at = this.#claim(size);
    const buffer = this.#buffer;
    if (size === value.length && size <= 32) {
      // All ASCII, and short enough that a loop beats the native call.
      for (let index = 0; index < size; index++) buffer[at + index] = value.charCodeAt(index);
    } else {
      buffer.write(value, at);
    }
  }

  copy(source: Buffer, start: number, end: number): void {
    if (start === end) return;
    if (start !== this.#runEnd || source !== this.#runSource) {
      if (this.#runEnd !== 0) this.#flushRun();
      this.#runSource = source;
      this.#runStart = start;
    }
    this.#runEnd = end;
  }

  /** As `copy`, with `value` in place of the two bytes at `at`. The range can still join a run. */
  copyPatched(source: Buffer, start: number, end: number, at: number, value: number): void {
    this.copy(source, start, end);
    if (this.#patches === undefined) this.#patches = [at, value];
    else this.#patches.push(at, value);
  }

  append(source: Buffer): void {
    this.copy(source, 0, source.length);
  }

  /** Reads back what was written from `start` on. */
  readerFrom(start: number): ByteReader {
    if (this.#runEnd !== 0) this.#flushRun();
    return new ByteReader(this.#buffer, start, this.#filled);
  }

  /** Returns all that was written and starts afresh. The result is never written to again. */
  take(): Buffer {
    const size = this.size;
    if (size === 0) return NO_BYTES;
    let taken: Buffer;
    if (this.#filled === 0 && this.#patches === undefined) {
      taken = viewOrCopy(this.#runSource, this.#runStart, this.#runEnd);
    } else {
      if (this.#runEnd !== 0) this.#flushRun();
      taken = viewOrCopy(this.#buffer, 0, size);
    }
    this.#buffer = this.#runSource = NO_BYTES;
    this.#filled = this.#runStart = this.#runEnd = 0;
    // One batch tends to be like the last, so this usually saves both growing and making a view.
    this.#firstCapacity = Math.min(size, FIRST_CAPACITY_MAX);
    return taken;
  }

  /** As `take`, but the range that was copied last is given apart, and so is never really copied. */
  takeSplit(): [head: Buffer, tail: Buffer] {
    if (this.#patches !== undefined) this.#flushRun();
    const tail = this.#runSource.subarray(this.#runStart, this.#runEnd);
    this.#runSource = NO_BYTES;
    this.#runStart = this.#runEnd = 0;
    return [this.take(), tail];
  }

  /** Makes room for `size` more bytes and returns where they go. May replace the buffer. */
  #claim(size: number): number {
    if (this.#runEnd !== 0) this.#flushRun();
    const at = this.#filled;
    if (at + size > this.#buffer.length) this.#grow(at + size);
    this.#filled = at + size;
    return at;
  }

  #flushRun(): void {
    const size = this.size;
    if (size > this.#buffer.length) this.#grow(size);
    copyBytes(this.#runSource, this.#runStart, this.#runEnd, this.#buffer, this.#filled);
    if (this.#patches !== undefined) this.#applyPatches(this.#patches);
    this.#filled = size;
    this.#runSource = NO_BYTES;
    this.#runStart = this.#runEnd = 0;
  }

  #applyPatches(patches: number[]): void {
    for (let index = 0; index < patches.length; index += 2) {
      const at = this.#filled + patches[index]! - this.#runStart;
      this.#buffer[at] = patches[index + 1]! >>> 8;
      this.#buffer[at + 1] = patches[index + 1]!;
    }
    this.#patches = undefined;
  }

  #grow(sizeMin: number): void {
    const { length } = this.#buffer;
    const capacity = length === 0 ? this.#firstCapacity : Math.max(length * 2, CAPACITY_MIN);
    const larger = Buffer.allocUnsafe(Math.max(sizeMin, capacity));
    copyBytes(this.#buffer, 0, this.#filled, larger, 0);
    this.#buffer = larger;
  }
}

function viewOrCopy(source: Buffer, start: number, end: number): Buffer {
  const size = end - start;
  if (size === source.length) return source;
  if (source.length <= Math.max(size * WASTE_RATIO_MAX, SMALL_BUFFER_BYTES)) {
    return source.subarray(start, end);
  }
  const copy = Buffer.allocUnsafe(size);
  copyBytes(source, start, end, copy, 0);
  return copy;
}
