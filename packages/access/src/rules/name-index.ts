import { type Glob, globMatches, parseGlob } from "./glob.ts";

interface Pattern<V> {
  readonly glob: Glob;
  readonly value: V;
  readonly order: number;
}

/** Values by user name, where a name may have the wildcards `*` and `?`. */
export class NameIndex<V> {
  readonly #exact = new Map<string, V[]>();
  /** By their longest literal text, so that a lookup does not try the patterns of every tenant. */
  readonly #patterns = new Map<string, Pattern<V>[]>();
  readonly #literalLengths = new Set<number>();
  #patternCount = 0;

  add(pattern: string, value: V): void {
    if (!/[*?]/.test(pattern)) return append(this.#exact, pattern, value);
    const literal = pattern.split(/[*?]/).reduce((a, b) => (b.length > a.length ? b : a));
    this.#literalLengths.add(literal.length);
    append(this.#patterns, literal, {
      glob: parseGlob(pattern),
      value,
      order: this.#patternCount++,
    });
  }

  exactly(name: string): readonly V[] {
    return this.#exact.get(name) ?? [];
  }

  /** Those added under the very name, then those with wildcards, each in the order added. */
  matching(name: string): V[] {
    const patterns = this.#candidates(name)
      .filter(({ glob }) => globMatches(glob, name))
      .sort((a, b) => a.order - b.order);
    return [...this.exactly(name), ...patterns.map(({ value }) => value)];
  }

  #candidates(name: string): Pattern<V>[] {
    const groups = new Set<Pattern<V>[]>();
    for (const length of this.#literalLengths) {
      for (let start = 0; start + length <= name.length; start++) {
        const group = this.#patterns.get(name.slice(start, start + length));
        if (group) groups.add(group);
      }
    }
    return [...groups].flat();
  }
}

function append<V>(lists: Map<string, V[]>, key: string, value: V): void {
  const list = lists.get(key);
  if (list) list.push(value);
  else lists.set(key, [value]);
}
