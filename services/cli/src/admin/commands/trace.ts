import type { Command } from "commander";
import { inTenant, usingApi, wholeNumber } from "./command.ts";
import { remark } from "./terminal.ts";
import { renderTrace } from "./trace-tree.ts";

interface Options {
  readonly topic?: string;
  readonly client?: string;
  readonly count?: number;
}

export function addTraceCommand(program: Command): void {
  const command = inTenant(program, "trace", "Print each message's fan-out as it happens.")
    .option("--topic <filter>", "Only messages that match this filter.")
    .option("--client <id>", "Only messages from this client or to it.")
    .option("--count <count>", "Stop after this many traces.", wholeNumber);
  usingApi<Options>(command, async ({ api, tenant, options, show }) => {
    const { topic: filter, client: clientId } = options;
    let left = options.count ?? Infinity;
    for await (const event of api.stream("trace", { tenant, filter, clientId })) {
      if (event.type === "ready") remark("Tracing on every edge. Press Ctrl-C to stop.");
      if (event.type === "skipped") remark(`Left out ${event.count}: too much to show.`);
      if (event.type !== "trace") continue;
      const { traceId, spans } = event;
      await show({ traceId, spans }, () => [...renderTrace(spans), ""]);
      if (--left === 0) return;
    }
  });
}
