import { type Logger, warningEvery } from "@dunlin/telemetry";
import { AccessRefusal } from "../access.ts";

const REPORT_EVERY_MS = 10_000;

/** The text of an HTTP answer, which is abandoned as soon as it is too long. */
export async function readBounded(response: Response, bytesMax: number): Promise<string> {
  const chunks: Uint8Array[] = [];
  let bytes = 0;
  for await (const chunk of (response.body ?? []) as AsyncIterable<Uint8Array>) {
    bytes += chunk.length;
    if (bytes > bytesMax) throw new Error(`its answer is over ${bytesMax} bytes`);
    chunks.push(chunk);
  }
  return new TextDecoder().decode(Buffer.concat(chunks));
}

/** Turns the failures of a service into "unavailable", and logs their cause without flooding. */
export function outagesOf(service: string, log: Logger): (error: unknown) => AccessRefusal {
  const warn = warningEvery(REPORT_EVERY_MS, log);
  const message = `${service} is unavailable`;
  return (error) => {
    warn({ cause: causeOf(error) }, message);
    return new AccessRefusal("unavailable", message);
  };
}

/** fetch says only "fetch failed", and keeps the reason in its cause. */
export function causeOf(error: unknown): string {
  const { cause } = error as Error;
  const reason = (cause instanceof Error ? cause : error) as NodeJS.ErrnoException;
  // The failure of a host with several addresses has a code and no message.
  return reason.message || String(reason.code);
}
