import { hashOfText } from "@dunlin/topic";

const WORD_COUNT = 2 ** 18;
/** Up to this many names, fewer than one in a hundred new ones is taken for known. */
export const BLOOM_NAMES_MAX = 2 * WORD_COUNT;

/** Remembers names in 1 MiB. Each name's three bits share a word, and so one cache miss. */
export class BloomFilter {
  count = 0;
  private readonly words = new Int32Array(WORD_COUNT);

  /** Notes the name. True if it is certain not to have been noted before. */
  add(name: string): boolean {
    const hash = hashOfText(name);
    const index = hash & (WORD_COUNT - 1);
    const bits = (1 << (hash >>> 17)) | (1 << (hash >>> 22)) | (1 << (hash >>> 27));
    if ((this.words[index]! & bits) === bits) return false;
    this.words[index]! |= bits;
    this.count++;
    return true;
  }
}
