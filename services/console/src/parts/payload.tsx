import type { views } from "@dunlin/admin";
import type { JSX } from "preact";
import { useMemo, useState } from "preact/hooks";
import { decodePayload, hexDump, indentJson } from "./payload-formats.ts";
import { visible } from "./spelling.ts";
import { Spelt } from "./text.tsx";

type Format = "Text" | "JSON" | "Hex";

/** A payload in the format of the operator's choice. JSON is offered only for what is JSON. */
export function Payload({ message }: { message: views.Message }): JSX.Element {
  const [chosen, choose] = useState<Format>();
  const { bytes, text, isUtf8, json } = useMemo(() => {
    const decoded = decodePayload(message);
    const isWhole = decoded.isUtf8 && !message.isTruncated;
    return { ...decoded, json: isWhole ? indentJson(decoded.text) : undefined };
  }, [message]);
  if (message.payloadBytes === 0) return <p class="aside">The payload is empty.</p>;

  const formats: Format[] = json === undefined ? ["Text", "Hex"] : ["Text", "JSON", "Hex"];
  const format = chosen && formats.includes(chosen) ? chosen : isUtf8 ? "Text" : "Hex";
  return (
    <>
      <div class="tabs small" role="group" aria-label="Show the payload as">
        {formats.map((each) => (
          <button key={each} aria-pressed={each === format} onClick={() => choose(each)}>
            {each}
          </button>
        ))}
      </div>
      {format === "Hex" ? (
        <pre class="payload hex">{hexDump(bytes)}</pre>
      ) : (
        <pre class="payload">
          <Spelt text={visible(format === "JSON" ? json! : text)} />
        </pre>
      )}
      {!isUtf8 && <p class="aside">This is not UTF-8.</p>}
      {message.isTruncated && <p class="aside">Only the start of the payload is shown.</p>}
    </>
  );
}
