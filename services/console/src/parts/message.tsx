import type { views } from "@dunlin/admin";
import type { JSX } from "preact";
import { size, visible } from "./format.ts";
import { Facts } from "./layout.tsx";
import { Text, When } from "./text.tsx";

export const PAYLOAD_BYTES_SHOWN = 16 * 1024;
export const PREVIEW_CHARACTERS = 120;
const USER_PROPERTIES_SHOWN = 50;

/** The start of a payload, for a table's cell. */
export function Preview({ payload, encoding, isTruncated, isHidden }: views.Message): JSX.Element {
  if (isHidden) return <i class="muted">Hidden from viewers</i>;
  return (
    <>
      {encoding === "base64" && <span class="badge">base64</span>}{" "}
      <Text value={payload.slice(0, PREVIEW_CHARACTERS)} />
      {(isTruncated || payload.length > PREVIEW_CHARACTERS) && <span class="muted">…</span>}
    </>
  );
}

export function MessageDetail({ message }: { message: views.Message }): JSX.Element {
  const { payload, encoding, isTruncated, isHidden, expiresAtMs, properties } = message;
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
        <pre class="payload">{visible(payload) || <i class="muted">No payload</i>}</pre>
      )}
      {encoding === "base64" && <p class="aside">This is not UTF-8, so it is shown in base64.</p>}
      {isTruncated && !isHidden && <p class="aside">Only the start of the payload is shown.</p>}
    </>
  );
}
