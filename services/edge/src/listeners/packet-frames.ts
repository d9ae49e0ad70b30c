import { ByteWriter } from "@dunlin/protocol";

const FINAL_BINARY_FRAME = 0x82;
const LENGTH_IN_2_BYTES = 126;
const LENGTH_IN_8_BYTES = 127;

/**
 * Puts each MQTT packet in a WebSocket frame of its own, since some clients read only the first
 * packet of a frame. `ws` would make a write, or two queued buffers, of each.
 */
export class PacketFrames {
  readonly #writer = new ByteWriter();
  /** What the last packet still lacks: a large payload comes in a chunk of its own. */
  #missingBytes = 0;

  /** The frames to write, or none until the last is whole. A chunk never splits a fixed header. */
  add(chunk: Buffer): Buffer[] {
    const isPayload = this.#missingBytes >= chunk.length;
    for (let at = 0; at < chunk.length;) {
      if (this.#missingBytes === 0) this.#beginFrame(packetSize(chunk, at));
      const end = Math.min(at + this.#missingBytes, chunk.length);
      this.#writer.copy(chunk, at, end);
      this.#missingBytes -= end - at;
      at = end;
    }
    if (this.#missingBytes > 0) return [];
    // All the recipients of a large payload share its bytes.
    return isPayload ? this.#writer.takeSplit() : [this.#writer.take()];
  }

  #beginFrame(size: number): void {
    const writer = this.#writer;
    this.#missingBytes = size;
    writer.u8(FINAL_BINARY_FRAME);
    if (size < LENGTH_IN_2_BYTES) {
      writer.u8(size);
    } else if (size <= 0xffff) {
      writer.u8(LENGTH_IN_2_BYTES);
      writer.u16(size);
    } else {
      writer.u8(LENGTH_IN_8_BYTES);
      writer.u32(0);
      writer.u32(size);
    }
  }
}

function packetSize(bytes: Buffer, start: number): number {
  let remaining = 0;
  for (let index = 0; ; index++) {
    const byte = bytes.readUInt8(start + 1 + index);
    remaining |= (byte & 0x7f) << (7 * index);
    if (byte < 0x80) return 2 + index + remaining;
  }
}
