import { unescape } from "node:querystring";
import type { QoS } from "@dunlin/protocol";
import { type MsgHdrs, MsgHdrsImpl } from "@nats-io/transport-node";
import type { NatsConfig } from "../../config/connector.ts";
import { isReservedSubject } from "../../config/reserved-subjects.ts";
import type { Arrival, Envelope, MessageProperties, NearSide } from "../kind.ts";
import { TopicMap } from "../topic-map.ts";
import { patternsOf, subjectOf, topicOf } from "./subjects.ts";

export interface NatsMessage {
  readonly subject: string;
  readonly data: Uint8Array;
  readonly headers?: MsgHdrs | undefined;
}

/** The library checks and searches its headers as each is added, which costs more than all the rest. */
class HeaderBlock extends MsgHdrsImpl {
  constructor(private readonly lines: string) {
    super();
  }

  override encode(): Uint8Array {
    return Buffer.from(`NATS/1.0\r\n${this.lines}\r\n`, "latin1");
  }
}

/** The server looks for its own headers by searching the whole block, so no value may spell one. */
function encode(text: string): string {
  if (/^[\w./-]*$/.test(text) && !text.includes("Nats-")) return text;
  // Through a buffer, since a token's user name may hold half a surrogate pair.
  const encoded = encodeURIComponent(Buffer.from(text).toString());
  return encoded.replaceAll("%2F", "/").replaceAll("Nats-", "Nats%2D");
}

const line = (name: string, text: string | undefined): string =>
  text === undefined ? "" : `${name}: ${encode(text)}\r\n`;

/** Between Dunlin's messages and NATS's, for one connector. */
export class Translator {
  readonly #topics: TopicMap;
  #lastTime = { ms: NaN, text: "" };

  constructor(
    private readonly config: NatsConfig,
    private readonly near: Pick<NearSide, "discard" | "clock">,
  ) {
    this.#topics = new TopicMap({ ...config, prefix: "" });
  }

  patternsOf(filter: string): string[] {
    return patternsOf(this.config.prefix, this.#topics.filterToFar(filter));
  }

  /** Undefined if nothing is left of the topic. */
  subjectOf({ tenant, topic }: Envelope): string | undefined {
    const farTopic = this.#topics.toFar(tenant, topic);
    return farTopic === "" ? undefined : subjectOf(this.config.prefix, farTopic);
  }

  headersOf(envelope: Envelope): MsgHdrs {
    const { id, timeMs, properties } = envelope;
    if (timeMs !== this.#lastTime.ms) {
      this.#lastTime = { ms: timeMs, text: new Date(timeMs).toISOString() };
    }
    return new HeaderBlock(
      `Nats-Msg-Id: ${id}\r\n` +
        line("Mqtt-Topic", envelope.topic) +
        line("Mqtt-Client-Id", envelope.clientId || undefined) +
        line("Mqtt-User", envelope.user) +
        `Mqtt-Tenant: ${envelope.tenant}\r\nMqtt-Time: ${this.#lastTime.text}\r\n` +
        `Mqtt-Qos: ${envelope.qos}\r\nMqtt-Origin: ${this.config.origin}\r\n` +
        (envelope.retain ? "Mqtt-Retain: true\r\n" : "") +
        propertyLines(properties) +
        line("traceparent", envelope.traceparent),
    );
  }

  /** Undefined for what is not to be published. `storedMs` is when a stream took it. */
  arrivalOf(message: NatsMessage, storedMs?: number): Arrival | undefined {
    const { subject, data } = message;
    if (isReservedSubject(subject)) return undefined;
    let headers: Map<string, string[]>;
    try {
      headers = headersByName(message.headers);
    } catch {
      return this.#discard("its headers are malformed");
    }
    const header = (name: string): string | undefined => {
      const value = headers.get(name)?.[0];
      return value && unescape(value);
    };

    const [sentTenant = "", sentTopic] = [header("mqtt-tenant"), header("mqtt-topic")];
    const claimed = sentTopic && this.#topics.toFar(sentTenant, sentTopic);
    const farTopic = topicOf(this.config.prefix, subject, claimed);
    if (farTopic === undefined || /[+#]/.test(farTopic)) {
      return this.#discard("no topic has its subject");
    }
    const { tenant, topic } = this.#topics.toNear(farTopic) ?? {};
    if (tenant === undefined || topic === undefined) return undefined;
    // A service may copy the headers to its answer, so only the same topic makes it an echo.
    const isOurs = header("mqtt-origin") === this.config.origin;
    if (isOurs && sentTenant === tenant && sentTopic === topic) return undefined;

    const ageMs = storedMs === undefined ? 0 : Math.max(this.near.clock.nowMs() - storedMs, 0);
    const interval = header("mqtt-message-expiry");
    const secondsLeft = interval ? Number(interval) - Math.floor(ageMs / 1000) : undefined;
    if (secondsLeft !== undefined && secondsLeft < 0) return this.#discard("it has expired");
    const qos = header("mqtt-qos") ?? "";
    const correlation = header("mqtt-correlation-data");
    return {
      tenant,
      topic,
      payload: Buffer.from(data.buffer, data.byteOffset, data.length),
      qos: /^[012]$/.test(qos) ? (Number(qos) as QoS) : 1,
      retain: header("mqtt-retain") === "true",
      traceparent: header("traceparent"),
      properties: {
        payloadFormatIndicator: header("mqtt-payload-format") === "1" ? 1 : undefined,
        messageExpiryInterval: secondsLeft,
        contentType: header("mqtt-content-type"),
        responseTopic: header("mqtt-response-topic"),
        correlationData: correlation === undefined ? undefined : Buffer.from(correlation, "base64"),
        userProperties: userPropertiesOf(message.headers),
      },
    };
  }

  #discard(reason: string): undefined {
    this.near.discard(reason);
    return undefined;
  }
}

function propertyLines(properties: MessageProperties): string {
  const { payloadFormatIndicator, messageExpiryInterval, correlationData } = properties;
  let lines =
    (payloadFormatIndicator ? "Mqtt-Payload-Format: 1\r\n" : "") +
    line("Mqtt-Message-Expiry", messageExpiryInterval?.toString()) +
    line("Mqtt-Content-Type", properties.contentType) +
    line("Mqtt-Response-Topic", properties.responseTopic) +
    line("Mqtt-Correlation-Data", correlationData?.toString("base64"));
  // A client's names stay inside a value, so it can make no header of its own.
  for (const [name, value] of properties.userProperties ?? []) {
    lines += `Mqtt-User-Property: ${encode(name)}=${encode(value)}\r\n`;
  }
  return lines;
}

/** In lower case, since some clients' libraries change the case of a name. */
function headersByName(headers: MsgHdrs | undefined): Map<string, string[]> {
  return new Map([...(headers ?? [])].map(([name, values]) => [name.toLowerCase(), values]));
}

/** A NATS program's own headers count as user properties too. */
function userPropertiesOf(headers: MsgHdrs | undefined): [string, string][] {
  return [...(headers ?? [])].flatMap(([name, values]): [string, string][] => {
    if (name.toLowerCase() !== "mqtt-user-property") {
      return /^(mqtt|nats)-/i.test(name) ? [] : values.map((value) => [name, value]);
    }
    return values.map((pair) => {
      const [key = "", ...rest] = pair.split("=");
      return [unescape(key), unescape(rest.join("="))];
    });
  });
}
