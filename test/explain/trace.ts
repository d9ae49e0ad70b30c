import type { Input, views } from "@dunlin/admin";
import { openStream } from "../operations/admin.ts";
import type { Dunlin } from "../support/dunlin.ts";

type Span = views.Span & { state?: string };

export const of = (span: Span, name: string) => span.attributes[`messaging.${name}`];

/** A live trace, with each span as it was last heard of. */
export async function startTrace(edge: Dunlin, input: Input<"trace">) {
  const stream = await openStream(edge, "trace", input);
  const byId = new Map<string, Span>();
  const trace = {
    skippedCount: 0,
    spans: () => [...byId.values()],
    named: (name: string) => trace.spans().filter((span) => span.name === name),
    /** Each recipient's last step, with its state and the name of its edge. */
    recipients() {
      const steps = [...trace.named("store"), ...trace.named("deliver")].map((span) => {
        const edge = of(span, span.name === "store" ? "mqtt.client_process" : "mqtt.process");
        return [of(span, "client.id"), [span.name, span.error ?? span.state ?? "done", edge]];
      });
      return Object.fromEntries(steps);
    },
    async readUntil(isDone: () => boolean) {
      while (!isDone()) {
        const event = await stream.next();
        if (event.type === "skipped") trace.skippedCount += event.count;
        if (event.type !== "trace") continue;
        for (const span of [...event.open, ...event.spans]) byId.set(span.spanId, span);
      }
    },
  };
  return trace;
}
