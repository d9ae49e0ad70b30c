import type { Command } from "commander";
import { ApiError } from "@dunlin/admin";
import { inTenant, usingApi, wholeNumber } from "./command.ts";
import { counted, remark } from "./terminal.ts";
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
    .option("--count <count>", "Stop after this many messages.", wholeNumber);
  usingApi<Options>(command, async ({ api, tenant, options, show }) => {
    const { topic: filter, client: clientId } = options;
    let left = options.count ?? Infinity;
    let hasBegun = false;

    async function follow(): Promise<void> {
      for await (const event of api.stream("trace", { tenant, filter, clientId })) {
        hasBegun = true;
        if (event.type === "ready") remark("Tracing on every edge. Press Ctrl-C to stop.");
        if (event.type === "skipped")
          remark(`Left out ${counted(event.count, "message")}, past a limit.`);
        if (event.type === "incomplete")
          remark(`Left out ${counted(event.spanCount, "step")}, past a limit.`);
        if (event.type !== "trace") continue;
        const { traceId, spans, open } = event;
        await show({ traceId, spans, open }, () => [...renderTrace([...spans, ...open]), ""]);
        left -= spans.filter(({ name }) => name === "publish").length;
        if (left <= 0) return;
      }
    }

    // Behind one address, another worker or pod may take over from the one that has gone.
    do {
      hasBegun = false;
      await follow().catch((error: unknown) => {
        if (!hasBegun || !(error instanceof ApiError)) throw error;
        remark("The stream has broken, so messages may be missing.");
      });
    } while (left > 0);
  });
}
