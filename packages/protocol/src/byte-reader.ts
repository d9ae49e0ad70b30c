import { malformed } from "./protocol-error.ts";

/** Reads what `ByteWriter` writes, in place. Reading past `end` throws a Malformed Packet error. */
export class ByteReader {
  constructor(
    readonly bytes: Buffer,
    public at = 0,
    public end = bytes.length,
  ) {}

  get remaining(): number {
    return this.end - this.at;
  }

  u8(): number {
    return this.bytes[this.skip(1)]!;
  }

  u16(): number {
    const at = this.skip(2);
    return (this.bytes[at]! << 8) | this.bytes[at + 1]!;
  }

  u32(): number {
    return this.bytes.readUInt32BE(this.skip(4));
  }

  f64(): number {
    return this.bytes.readDoubleBE(this.skip(8));
  }

  /** MQTT's Variable Byte Integer. */
  varint(): number {
    let byte = this.u8();
    if (byte < 0x80) return byte;
    let value = byte & 0x7f;
    for (let shift = 7; byte >= 0x80; shift += 7) {
      if (shift > 21) throw malformed("a variable byte integer is longer than four bytes");
      byte = this.u8();
      value |= (byte & 0x7f) << shift;
    }
    if (byte === 0) throw malformed("a variable byte integer is padded"); // [MQTT5-1.5.5-1]
    return value;
  }

  uint(): number {
    let value = 0;
    for (let scale = 1, byte = 0x80; byte >= 0x80; scale *= 0x80) {
      byte = this.u8();
      value += (byte & 0x7f) * scale;
    }
    return value;
  }

  /** A view, like `slice`. */
  sized(): Buffer {
    return this.slice(this.uint());
  }

  /** Any text, unchecked. A client's strings go through `readString` instead. */
  text(): string {
    const start = this.skip(this.u16());
    return this.bytes.toString("utf8", start, this.at);
  }

  /** A view, which keeps all of `bytes` alive. */
  slice(size: number): Buffer {
    const start = this.skip(size);
    return this.bytes.subarray(start, this.at);
  }

  /** Passes over `size` bytes, and returns where they start. */
  skip(size: number): number {
    const start = this.at;
    if (size > this.end - start) throw malformed("a field is cut short");
    this.at = start + size;
    return start;
  }
}
