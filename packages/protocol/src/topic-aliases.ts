import { ProtocolError, violation } from "./protocol-error.ts";
import { ReasonCode } from "./reason-code.ts";

/** A count alone is no bound when each topic can be 64 KiB. In UTF-16 units, for one connection. */
const INBOUND_LENGTH_MAX = 256 * 1024;
const OUTBOUND_LENGTH_MAX = 64 * 1024;

/** The aliases that a client has set for the topics it publishes to. */
export class InboundAliases {
  readonly #topics = new Map<number, string>();
  #length = 0;

  constructor(private readonly aliasMax: number) {}

  /** Sets the alias if the packet has a topic, and looks it up if that is empty. */
  resolve(alias: number, topic: string): string {
    if (alias === 0 || alias > this.aliasMax) {
      // [MQTT5-3.3.2-8] [MQTT5-3.3.2-9]
      throw new ProtocolError(ReasonCode.TopicAliasInvalid, `topic alias ${alias} is out of range`);
    }
    const known = this.#topics.get(alias);
    if (topic === "") {
      if (known === undefined) throw violation(`topic alias ${alias} has not been set`);
      return known;
    }
    this.#length += topic.length - (known?.length ?? 0);
    if (this.#length > INBOUND_LENGTH_MAX) {
      throw new ProtocolError(ReasonCode.QuotaExceeded, "the aliased topics are too long in all");
    }
    this.#topics.set(alias, topic);
    return topic;
  }
}

/**
 * The aliases that we have given a client: first come, first served, and never reassigned. Eviction
 * would make every packet longer for a client that cycles through more topics than it has aliases.
 */
export class OutboundAliases {
  readonly #aliases = new Map<string, number>();
  #length = 0;

  constructor(private readonly aliasMax: number) {}

  /** The topic's alias, or 0. */
  get(topic: string): number {
    return this.#aliases.get(topic) ?? 0;
  }

  hasRoomFor(topic: string): boolean {
    // [MQTT5-3.3.2-11]
    return this.#aliases.size < this.aliasMax && this.#length + topic.length <= OUTBOUND_LENGTH_MAX;
  }

  assign(topic: string): number {
    const alias = this.#aliases.size + 1;
    this.#aliases.set(topic, alias);
    this.#length += topic.length;
    return alias;
  }
}
