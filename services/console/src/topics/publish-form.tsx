import type { Input, Output, views } from "@dunlin/admin";
import type { JSX } from "preact";
import { ApiError, call } from "../api/client.ts";
import { useAction } from "../api/use-action.ts";
import { Field, Form, ignoreSecondClick } from "../parts/form.tsx";
import { Card } from "../parts/layout.tsx";
import { hexToBase64 } from "../parts/payload-formats.ts";
import { visible } from "../parts/spelling.ts";
import { Problem } from "../parts/states.tsx";

type Outcome = Output<"publish">["outcomes"][number];

const OUTCOMES: Record<Outcome, [tone: string, sentence: string]> = {
  published: ["good", "Published."],
  no_subscribers: ["warn", "Published, but it has no subscribers."],
  refused: ["bad", "Refused: the cluster could not keep it."],
};

export function PublishForm({ tenant, topic }: { tenant?: string; topic?: string }): JSX.Element {
  const [{ isPending, data: result, error }, run] = useAction<Outcome>();

  function publish(fields: Record<string, string>): void {
    run(
      async () => (await call("publish", { tenant, messages: [messageOf(fields)] })).outcomes[0]!,
    );
  }

  return (
    <Card title="Publish">
      <Form class="stack padded" onSubmit={publish}>
        <Field label="Topic" name="topic" placeholder="plant/7/command" preset={topic} required />
        <label class="field">
          Payload
          <textarea
            name="payload"
            rows={6}
            placeholder={"Empty, with Retain, clears the topic.\n\\u{d} is a carriage return."}
            spellcheck={false}
            onPaste={pasteExactly}
          />
        </label>
        <div class="row spaced">
          <select name="format" aria-label="Payload’s format">
            <option>Text</option>
            <option>Hex</option>
            <option>Base64</option>
          </select>
          <label class="row">
            QoS
            <select name="qos">
              <option>0</option>
              <option>1</option>
              <option>2</option>
            </select>
          </label>
          <label class="row">
            <input type="checkbox" name="retain" /> Retain
          </label>
        </div>
        <button class="primary" aria-disabled={isPending} onClick={ignoreSecondClick}>
          Publish
        </button>
        {error && <Problem>{error.message}</Problem>}
        {result && (
          <p class={`notice ${OUTCOMES[result][0]}`} role="status">
            {OUTCOMES[result][1]}
          </p>
        )}
      </Form>
    </Card>
  );
}

function messageOf(fields: Record<string, string>): Input<"publish">["messages"][number] {
  const { topic = "", payload: typed = "", format, qos, retain } = fields;
  const payload =
    format === "Text" ? typed : format === "Hex" ? hexToBase64(typed) : typed.replace(/\s/g, "");
  if (payload === undefined)
    throw new ApiError(400, "Hex needs two digits, 0 to f, for each byte.");
  return {
    topic,
    payload,
    encoding: format === "Text" ? "utf8" : "base64",
    qos: Number(qos) as views.Message["qos"],
    retain: retain !== undefined,
  };
}

/** A text area turns each carriage return into a line feed, so those go in spelt out. */
function pasteExactly(event: ClipboardEvent): void {
  const pasted = event.clipboardData?.getData("text/plain") ?? "";
  if (visible(pasted) === pasted) return;
  event.preventDefault();
  const area = event.currentTarget as HTMLTextAreaElement;
  area.setRangeText(visible(pasted), area.selectionStart, area.selectionEnd, "end");
}
