import type { NatsHeaders, NatsMessage } from "@dunlin/nats";
import type { Clock, Random } from "@dunlin/runtime";

export interface ModelOptions {
  /** Whose quirks apply. Default: 2.10. */
  readonly version?: "2.10" | "2.15";
  /** More than one is a cluster, on which Dunlin makes streams with three replicas. Default: 1. */
  readonly servers?: number;
  /** `max_payload`. Default: 1 MiB. */
  readonly payloadBytesMax?: number;
  /** `max_file_store`. Beyond it every stream refuses writes, that of the leases too. */
  readonly storageBytesMax?: number;
  /** How far a consumer of a replicated stream may lag behind the leader. Default: 0. */
  readonly replicaLagMsMax?: number;
}

/** What all parts of the model share. */
export interface World extends Required<ModelOptions> {
  readonly clock: Clock;
  readonly random: Random;
}

/** Mostly a fraction of a millisecond, and now and then several. */
export function latencyMs({ random }: World): number {
  const draw = random.fraction();
  return draw < 0.98 ? 0.05 + draw * 0.3 : (draw - 0.97) * 200;
}

export function matches(filter: string, subject: string): boolean {
  if (filter === subject) return true;
  const wanted = filter.split(".");
  const tokens = subject.split(".");
  for (const [index, token] of wanted.entries()) {
    if (index >= tokens.length) return false;
    if (token === ">") return true;
    if (token !== "*" && token !== tokens[index]) return false;
  }
  return wanted.length === tokens.length;
}

export function headerBlock(headers: NatsHeaders | undefined): string {
  if (headers === undefined) return "";
  let text = "NATS/1.0\r\n";
  for (const name in headers) text += `${name}: ${headers[name]}\r\n`;
  return `${text}\r\n`;
}

export const NO_BYTES = Buffer.alloc(0);

export function statusMessage(subject: string, code: number, description = ""): NatsMessage {
  return { subject, data: NO_BYTES, status: { code, description } };
}

export function refusal(status: number, code: number, description: string) {
  return { error: { code: status, err_code: code, description } };
}
