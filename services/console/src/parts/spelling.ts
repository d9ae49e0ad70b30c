// A character that cannot be seen is shown by its number, as in \u{202e}, and may be typed so.

/** Those that hide, or reorder the text around them; and a backslash that would read as ours. */
const UNSEEN = /(?![\n\t])[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]|\\(?=u\{)/gu;
/** In a name, also every blank but a single space between two words. */
const UNSEEN_IN_NAME =
  /(?! )[\p{Cc}\p{Cf}\p{Z}\p{Default_Ignorable_Code_Point}]|\\(?=u\{)|(?<=^|[ /]) | (?=$|[ /])/gu;

/** Captures one character that is spelt out. */
export const SPELT = /(\\u\{(?:10|[\da-fA-F])?[\da-fA-F]{1,4}\})/g;

const spell = (character: string): string => `\\u{${character.codePointAt(0)!.toString(16)}}`;

/** A payload or a sentence, which keeps its lines and its spaces. */
export const visible = (text: string): string => text.replace(UNSEEN, spell);

/** A topic, a filter or an id, which must not look like one that differs only by blanks. */
export const visibleName = (name: string): string => name.replace(UNSEEN_IN_NAME, spell);

/** Undoes either. */
export function fromVisible(text: string): string {
  return text.replace(SPELT, (spelt) => String.fromCodePoint(parseInt(spelt.slice(3), 16)));
}
