// Every process must put a filter in the same shard, so the count and the hash are a contract
// between releases. The hash is FNV-1a over UTF-16 units, which extends from one prefix of a topic
// to the next, finished with MurmurHash3's mixer because FNV's own low bits are weak.
import { levelEnd } from "./syntax.ts";

export const SHARD_COUNT = 256;

const FNV_OFFSET_BASIS = 0x811c9dc5 | 0;
const FNV_PRIME = 0x01000193;
const SLASH = 0x2f;

/** The shard of the levels before the filter's first wildcard; of all of them if it has none. */
export function shardOfFilter(tenant: string, filter: string): number {
  let hash = hashOf(tenant);
  for (let start = 0; start <= filter.length;) {
    if (filter[start] === "+" || filter[start] === "#") break;
    const end = levelEnd(filter, start);
    hash = addLevel(hash, filter, start, end);
    start = end + 1;
  }
  return shardOf(hash);
}

/** Each shard that may hold a filter matching the topic, once: those of all its prefixes. */
export function shardsOfTopic(tenant: string, topic: string): number[] {
  let hash = hashOf(tenant);
  const shards = [shardOf(hash)];
  for (let start = 0; start <= topic.length;) {
    const end = levelEnd(topic, start);
    hash = addLevel(hash, topic, start, end);
    const shard = shardOf(hash);
    if (!shards.includes(shard)) shards.push(shard);
    start = end + 1;
  }
  return shards;
}

/** For a key that is not a filter, such as a session's. It spreads chores over the edges. */
export function shardOfKey(key: string): number {
  return shardOf(hashOf(key));
}

/** The journal partition of a session, a group or a retained topic. Stored data depends on this. */
export function partitionOf(key: string, partitionCount: number): number {
  return partitionCount === 1 ? 0 : (hashOfText(key) >>> 0) % partitionCount;
}

/** 32 well-mixed bits. */
export function hashOfText(text: string): number {
  return mix(hashOf(text));
}

function hashOf(text: string): number {
  return addText(FNV_OFFSET_BASIS, text, 0, text.length);
}

function addLevel(hash: number, text: string, start: number, end: number): number {
  return addText(Math.imul(hash ^ SLASH, FNV_PRIME), text, start, end);
}

function addText(hash: number, text: string, start: number, end: number): number {
  for (let at = start; at < end; at++) hash = Math.imul(hash ^ text.charCodeAt(at), FNV_PRIME);
  return hash;
}

function shardOf(hash: number): number {
  return (mix(hash) >>> 0) % SHARD_COUNT;
}

export function mix(hash: number): number {
  hash = Math.imul(hash ^ (hash >>> 16), 0x85ebca6b);
  hash = Math.imul(hash ^ (hash >>> 13), 0xc2b2ae35);
  return hash ^ (hash >>> 16);
}
