import type { Output, views } from "@dunlin/admin";
import type { JSX } from "preact";
import { call } from "../api/client.ts";
import { useAction } from "../api/use-action.ts";
import { Field, Form } from "../parts/form.tsx";
import { Card } from "../parts/layout.tsx";
import { Problem } from "../parts/states.tsx";

type Outcome = Output<"publish">["outcomes"][number];

const OUTCOMES: Record<Outcome, [tone: string, sentence: string]> = {
  published: ["good", "Published."],
  no_subscribers: ["warn", "Published, but no subscription matches its topic."],
  refused: ["bad", "Refused: the cluster could not keep it."],
};

export function PublishForm({ tenant, topic }: { tenant?: string; topic?: string }): JSX.Element {
  const [{ isPending, data: result, error }, run] = useAction<Outcome>();

  function publish(fields: Record<string, string>): void {
    const { topic = "", payload = "", qos, retain, base64 } = fields;
    const message = {
      topic,
      payload,
      encoding: base64 ? "base64" : "utf8",
      qos: Number(qos) as views.Message["qos"],
      retain: retain !== undefined,
    } as const;
    run(async () => (await call("publish", { tenant, messages: [message] })).outcomes[0]!);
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
            placeholder="Empty, with Retain, clears the topic"
            spellcheck={false}
          />
        </label>
        <div class="row spaced">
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
          <label class="row">
            <input type="checkbox" name="base64" /> Base64
          </label>
        </div>
        <button class="primary" aria-disabled={isPending}>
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
