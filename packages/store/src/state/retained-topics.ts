import { TopicIndex } from "@dunlin/topic";
import { keys } from "@dunlin/wire";
import { decodeRetained } from "../retained.ts";
import type { Accounts } from "./accounts.ts";
import { Unwritten } from "./unwritten.ts";

export interface RetainedTopic {
  readonly tenant: string;
  readonly topic: string;
  readonly revision: number;
  readonly size: number;
  /** 0 for never. */
  readonly expiresAtMs: number;
}

/**
 * A partition's retained topics. Their values are in the bucket, but only this says which exist, so
 * nothing that a crash or a late write puts back in the bucket is ever read (P11).
 */
export class RetainedTopics {
  readonly byKey = new Map<string, RetainedTopic>();
  readonly index = new TopicIndex();
  readonly unwritten = new Unwritten();
  /** Of the messages, and of their tenants' and topics' names. */
  bytes = 0;
  nameBytes = 0;

  constructor(private readonly accounts: Accounts) {}

  sizeOf(tenant: string, topic: string): number {
    return this.byKey.get(keys.retained(tenant, topic))!.size;
  }

  /** An empty value clears the topic. */
  retain(key: string, revision: number, value: Buffer): void {
    this.unwritten.set(key, revision, value);
    if (value.length === 0) return this.list(key, undefined);
    const { tenant, message } = decodeRetained(key, value);
    const { topic, size, expiresAtMs } = message;
    this.list(key, { tenant, topic, revision, size, expiresAtMs });
  }

  list(key: string, listed: RetainedTopic | undefined): void {
    const previous = this.byKey.get(key);
    const tenant = (listed ?? previous)?.tenant;
    if (tenant === undefined) return;
    const account = previous ? this.accounts.byTenant.get(tenant)! : this.accounts.open(tenant);
    const growth = (listed?.size ?? 0) - (previous?.size ?? 0);
    this.bytes += growth;
    account.retainedBytes += growth;
    this.nameBytes += nameBytesOf(listed) - nameBytesOf(previous);
    if (listed !== undefined) {
      this.byKey.set(key, listed);
      if (previous === undefined) this.index.add(listed.tenant, listed.topic);
    } else if (previous !== undefined) {
      this.byKey.delete(key);
      this.index.delete(previous.tenant, previous.topic);
      this.accounts.close(account);
    }
  }
}

function nameBytesOf(listed: RetainedTopic | undefined): number {
  return listed === undefined ? 0 : listed.tenant.length + listed.topic.length;
}
