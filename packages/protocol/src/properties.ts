import { ByteReader } from "./byte-reader.ts";
import { readString, skipString } from "./fields.ts";
import { Property, RULES, type Place, type PropertyRule } from "./property-rules.ts";
import { malformed, violation } from "./protocol-error.ts";

/** An offset that stands for "there is none". */
export const ABSENT = -1;

const PLUS = 0x2b;
const HASH = 0x23;

/**
 * Validates a block of properties and notes where each one is, in a single walk. One instance serves
 * every packet of a kind, so that PUBLISH allocates nothing here: use the answers before reading on.
 */
export class Properties {
  /** Where the block lies, without its length. */
  start = 0;
  end = 0;
  readonly #offsets = new Int32Array(RULES.length);
  readonly #numbers = new Uint32Array(RULES.length);
  #present = 0;

  constructor(private readonly place: Place) {}

  /** Reads the block and its length, if the packet has one; if not, acts as an empty block. */
  read(reader: ByteReader, isPresent: boolean): void {
    this.readBlock(reader, isPresent ? reader.varint() : 0);
  }

  readBlock(reader: ByteReader, size: number): void {
    this.start = reader.skip(size);
    this.end = reader.at;
    this.#present = 0;
    if (size === 0) return;

    const packetEnd = reader.end;
    reader.at = this.start;
    reader.end = this.end;
    while (reader.remaining > 0) this.#readProperty(reader);
    reader.end = packetEnd;
  }

  has(id: Property): boolean {
    return this.#present !== 0 && (this.#present & RULES[id]!.bit) !== 0;
  }

  number(id: Property): number | undefined {
    return this.has(id) ? this.#numbers[id] : undefined;
  }

  /** Where the property's value starts, or `ABSENT`. */
  offset(id: Property): number {
    return this.has(id) ? this.#offsets[id]! : ABSENT;
  }

  #readProperty(reader: ByteReader): void {
    const id = reader.u8();
    const rule = RULES[id];
    if (rule === undefined) throw malformed(`0x${id.toString(16)} is not a property`);
    this.#offsets[id] = reader.at;
    this.#numbers[id] = readValue(reader, rule);
    if ((rule.places & this.place) === 0) throw violation(`${rule.name} is not allowed here`);
    if ((this.#present & rule.bit) !== 0 && id !== Property.UserProperty) {
      throw violation(`${rule.name} appears twice`);
    }
    this.#present |= rule.bit;
  }
}

/** The first value under this name, in a block that has been validated. */
export function findUserProperty(
  bytes: Buffer,
  start: number,
  end: number,
  name: string,
): string | undefined {
  const reader = new ByteReader(bytes, start, end);
  while (reader.remaining > 0) {
    const id = reader.u8();
    if (id !== Property.UserProperty) readValue(reader, RULES[id]!);
    else if (readString(reader) === name) return readString(reader);
    else skipString(reader);
  }
  return undefined;
}

/** Checks a value and passes over it. Returns it if it is a number, and otherwise 0. */
function readValue(reader: ByteReader, rule: PropertyRule): number {
  switch (rule.type) {
    case "pair":
      skipString(reader);
      skipString(reader);
      return 0;
    case "string":
      skipString(reader);
      return 0;
    case "topic":
      skipResponseTopic(reader);
      return 0;
    case "binary":
      reader.skip(reader.u16());
      return 0;
    case "flag":
      return checkFlag(reader.u8(), rule);
    case "u16":
      return checkZero(reader.u16(), rule);
    case "u32":
      return checkZero(reader.u32(), rule);
    case "varint":
      return checkZero(reader.varint(), rule);
  }
}

function checkFlag(value: number, rule: PropertyRule): number {
  if (value > 1) throw violation(`${rule.name} is neither 0 nor 1`);
  return value;
}

function checkZero(value: number, rule: PropertyRule): number {
  if (value === 0 && !rule.mayBeZero) throw violation(`${rule.name} is 0`);
  return value;
}

function skipResponseTopic(reader: ByteReader): void {
  const start = skipString(reader);
  if (start === reader.at) throw violation("Response Topic is empty");
  for (let at = start; at < reader.at; at++) {
    if (reader.bytes[at] === PLUS || reader.bytes[at] === HASH) {
      throw violation("Response Topic contains a wildcard"); // [MQTT5-3.3.2-14]
    }
  }
}
