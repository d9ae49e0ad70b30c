import { X509Certificate } from "node:crypto";
import { resolve } from "node:path";
import { CERTIFICATE, fingerprintOf, readAll, toFingerprint } from "@dunlin/access";
import { StartupError } from "@dunlin/runtime";

const PEM = /-----BEGIN CERTIFICATE-----(.*?)-----END CERTIFICATE-----/gs;

/** Of a fingerprint, or of a file in PEM or DER. In a chain, the device's own comes first. */
export function fingerprintOfArgument(text: string, folder = "."): string {
  return toFingerprint(text) ?? fingerprintOf(readAll(resolve(folder, text), CERTIFICATE)[0]!);
}

/** A cell may also hold PEM itself, whose line ends a spreadsheet may have changed. */
export function fingerprintsOfCell(cell: string, folder: string): string[] {
  if (!cell.includes("-----"))
    return listOf(cell).map((each) => fingerprintOfArgument(each, folder));
  const bodies = Array.from(cell.matchAll(PEM), ([, body]) => body!.replace(/\\[rn]|\s/g, ""));
  try {
    const all = bodies.map((body) => new X509Certificate(Buffer.from(body, "base64")));
    const own = all.filter((each, at) => at === 0 || !all[at - 1]!.checkIssued(each));
    if (own.length > 0) return own.map(fingerprintOf);
  } catch {
    // Said below, and without the cell, which may hold a private key.
  }
  throw new StartupError("the certificate is cut short, damaged, or not a certificate");
}

export function listOf(cell: string): string[] {
  return cell.split(/[;\n]/).flatMap((each) => each.trim() || []);
}
