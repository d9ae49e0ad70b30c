import type { views } from "@dunlin/admin";
import type { JSX } from "preact";
import { size } from "./format.ts";
import { Facts } from "./layout.tsx";
import { decodePayload, toHex } from "./payload-formats.ts";
import { Payload } from "./payload.tsx";
import { visible } from "./spelling.ts";
import { Spelt, Text, When } from "./text.tsx";

export const PAYLOAD_BYTES_SHOWN = 16 * 1024;
export const PREVIEW_CHARACTERS = 120;
const USER_PROPERTIES_SHOWN = 50;

/** The start of a payload, for a table's cell. */
export function Preview(message: views.Message): JSX.Element {
  if (message.isHidden) return <i class="muted">Hidden from viewers</i>;
  if (message.payloadBytes === 0) return <i class="muted">empty</i>;
  const { bytes, text, isUtf8 } = decodePayload(message);
  const whole = isUtf8 ? text : toHex(bytes.subarray(0, PREVIEW_CHARACTERS));
  return (
    <>
      {!isUtf8 && <span class="badge">hex</span>}{" "}
      <bdi class="text" dir="ltr">
        <Spelt text={visible(whole.slice(0, PREVIEW_CHARACTERS))} />
        {(message.isTruncated || whole.length > PREVIEW_CHARACTERS) && <span class="muted">…</span>}
      </bdi>
    </>
  );
}

export function MessageDetail({ message }: { message: views.Message }): JSX.Element {
  const { isHidden, expiresAtMs, properties } = message;
  const { contentType, responseTopic, correlationData, userProperties = [] } = properties;
  const unlisted = userProperties.length - USER_PROPERTIES_SHOWN;
  return (
    <>
      <Facts
        facts={{
          QoS: message.qos,
          Size: size(message.payloadBytes),
          Expires: expiresAtMs && <When atMs={expiresAtMs} />,
          "Content type": contentType && <Text value={contentType} />,
          "Response topic": responseTopic && <Text value={responseTopic} />,
          "Correlation data (base64)": correlationData && <Text value={correlationData} />,
        }}
      />
      {userProperties.length > 0 && (
        <ul class="properties" aria-label="User properties">
          {userProperties.slice(0, USER_PROPERTIES_SHOWN).map(([name, value]) => (
            <li>
              <Text value={name} />
              <span class="muted"> = </span>
              <Text value={value} />
            </li>
          ))}
          {unlisted > 0 && <li class="muted">and {unlisted} more</li>}
        </ul>
      )}
      {isHidden ? (
        <p class="aside">Your role is viewer, so the payload and the properties are hidden.</p>
      ) : (
        <Payload message={message} />
      )}
    </>
  );
}
