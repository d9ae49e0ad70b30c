const SLOTS_EACH_PAGE = 1024;
const [RECORD, OFFSET, SIZE, USERS, WORDS] = [0, 1, 2, 3, 4];
/** Past this share in use, finding a free slot would take too long, and a page is added. */
const LOAD_MAX = 7 / 8;
/** An inbox packs a slot and 24 more bits into one safe integer. */
const SLOTS_MAX = 2 ** 29;

/** What a delivery has in place of a slot once its message is no longer needed. */
export const NO_SLOT = 0;

/**
 * Where in the journal each waiting message lies, and how many deliveries still need it. A message
 * has a numbered slot of 16 bytes, in typed arrays, since an object would cost several times that.
 * Where messages expire, a slot has 4 bytes more.
 */
export class MessageTable {
  count = 0;
  /** Of the messages themselves. */
  bytes = 0;
  /** The deliveries of all messages together. */
  userCount = 0;
  private pages: Uint32Array[] = [];
  /** Beside the pages that have had a message that expires, the time of each slot. */
  private expiries: (Uint32Array | undefined)[] = [];
  private cursor = NO_SLOT;
  /** A slot has the low 32 bits of its record's sequence. Cleaning keeps all within that of this. */
  private lastRecord = 0;

  get memoryBytes(): number {
    return (this.pages.length * WORDS + this.expiries.length) * SLOTS_EACH_PAGE * 4;
  }

  freeSlot(): number {
    const capacity = this.pages.length * SLOTS_EACH_PAGE;
    if (this.count + 1 >= capacity * LOAD_MAX) return (this.cursor = Math.max(capacity, 1));
    do this.cursor = this.cursor + 1 < capacity ? this.cursor + 1 : 1;
    while (this.isUsed(this.cursor));
    return this.cursor;
  }

  /** For a new message, which must then be held, or for one that has been copied forward. */
  locate(slot: number, record: number, offset: number, size: number, expiry = 0): void {
    if (slot >= SLOTS_MAX) throw new RangeError(`there is no slot ${slot}`);
    while (slot >= this.pages.length * SLOTS_EACH_PAGE) {
      this.pages.push(new Uint32Array(SLOTS_EACH_PAGE * WORDS));
    }
    this.lastRecord = Math.max(this.lastRecord, record);
    this.set(slot, RECORD, record >>> 0);
    this.set(slot, OFFSET, offset);
    this.set(slot, SIZE, size);
    const page = (slot / SLOTS_EACH_PAGE) | 0;
    if (expiry > 0) this.expiries[page] ??= new Uint32Array(SLOTS_EACH_PAGE);
    const expiries = this.expiries[page];
    if (expiries !== undefined) expiries[slot % SLOTS_EACH_PAGE] = expiry;
  }

  /** Whether this is the message's first user. */
  hold(slot: number): boolean {
    if (this.addUsers(slot, 1) > 1) return false;
    this.count++;
    this.bytes += this.sizeOf(slot);
    return true;
  }

  /** Whether that was the message's last user. */
  drop(slot: number): boolean {
    if (this.addUsers(slot, -1) > 0) return false;
    this.bytes -= this.sizeOf(slot);
    if (--this.count > 0) return true;
    this.pages.length = 1;
    if (this.expiries.length > 1) this.expiries.length = 1;
    return true;
  }

  isUsed(slot: number): boolean {
    return slot < this.pages.length * SLOTS_EACH_PAGE && this.get(slot, USERS) > 0;
  }

  recordOf(slot: number): number {
    return this.lastRecord - ((this.lastRecord - this.get(slot, RECORD)) >>> 0);
  }

  offsetOf(slot: number): number {
    return this.get(slot, OFFSET);
  }

  sizeOf(slot: number): number {
    return this.get(slot, SIZE);
  }

  /** In seconds since the epoch, or 0 if it never expires. */
  expiryOf(slot: number): number {
    return this.expiries[(slot / SLOTS_EACH_PAGE) | 0]?.[slot % SLOTS_EACH_PAGE] ?? 0;
  }

  /** The slots in use. The table may change between two of them. */
  *slots(): Generator<number> {
    for (let slot = 1; slot < this.pages.length * SLOTS_EACH_PAGE; slot++)
      if (this.get(slot, USERS) > 0) yield slot;
  }

  /** For a snapshot to read while this one changes. */
  copy(): MessageTable {
    const copy = new MessageTable();
    copy.pages = this.pages.map((page) => page.slice());
    copy.expiries = this.expiries.map((page) => page?.slice());
    copy.lastRecord = this.lastRecord;
    return copy;
  }

  private addUsers(slot: number, count: number): number {
    const users = this.get(slot, USERS) + count;
    this.set(slot, USERS, users);
    this.userCount += count;
    return users;
  }

  private get(slot: number, word: number): number {
    return this.pages[(slot / SLOTS_EACH_PAGE) | 0]![(slot % SLOTS_EACH_PAGE) * WORDS + word]!;
  }

  private set(slot: number, word: number, value: number): void {
    this.pages[(slot / SLOTS_EACH_PAGE) | 0]![(slot % SLOTS_EACH_PAGE) * WORDS + word] = value;
  }
}
