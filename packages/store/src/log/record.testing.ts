import type { Entry } from "../ports.ts";
import { decodePiece, encodePiece } from "./record.ts";

/** Changes the first byte of a text, under a checksum that fits, as a fault in our own writing would. */
export function miswrite(entry: Entry, text: string): void {
  const piece = decodePiece(entry, "journal");
  piece.body.write("X", piece.body.indexOf(text));
  Object.assign(entry, { value: encodePiece("writer", piece) });
}
