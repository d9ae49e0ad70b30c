import type { Command } from "commander";
import type { ApiClient, views } from "@dunlin/admin";
import { StartupError } from "@dunlin/runtime";
import { forTerminal } from "./api-access.ts";
import { inTenant, printList, usingApi, withLimit } from "./command.ts";
import { linesOf } from "./lines.ts";
import { payloadText } from "./phrases.ts";
import { readTwice, type ReadTwice } from "./read-twice.ts";
import { retainedBatches } from "./retained-file.ts";
import { counted, print, printBytes, remark, size } from "./terminal.ts";

const PREVIEW_BYTES = 60;
/** More than any MQTT packet holds. */
const WHOLE_BYTES = 2 ** 28;

export function addRetainedCommands(program: Command): void {
  const retained = program
    .command("retained")
    .description("List, read, delete, export or import retained messages.");

  usingApi<{ limit?: number }>(
    withLimit(inTenant(retained, "list [filter]", "List retained messages.")),
    ({ api, args: [filter], options }) => {
      const request = {
        tenant: options.tenant,
        filter,
        payloadBytes: options.json ? undefined : PREVIEW_BYTES,
      };
      return printList<views.Message>(
        options,
        (countMax) => api.pages("listRetained", request, countMax),
        "retained messages",
        {
          TOPIC: (each) => each.topic,
          QOS: (each) => each.qos,
          SIZE: (each) => size(each.payloadBytes),
          PAYLOAD: payloadText,
        },
      );
    },
  );

  usingApi(
    inTenant(
      retained,
      "get <topic>",
      "Print a payload: escaped on a terminal, and otherwise as it is.",
    ),
    async ({ api, args, options, show }) => {
      const message = await api.call("getRetained", { tenant: options.tenant, topic: args[0]! });
      if (options.json || process.stdout.isTTY)
        await show(message, () => payloadText(message).split("\n"));
      else await printBytes(Buffer.from(message.payload, message.encoding));
    },
  );

  usingApi(
    inTenant(retained, "delete <topic>", "Clear a topic's retained message."),
    async ({ api, args, options, show }) => {
      const topic = args[0]!;
      await show(await api.call("deleteRetained", { tenant: options.tenant, topic }), () => [
        `Cleared ${topic}.`,
      ]);
    },
  );

  usingApi(
    inTenant(retained, "export [filter]", "Print retained messages whole, as JSON lines."),
    async ({ api, args: [filter], options }) => {
      let count = 0;
      for await (const { items } of api.pages("listRetained", {
        tenant: options.tenant,
        filter,
        payloadBytes: WHOLE_BYTES,
      })) {
        await print(items.map((item) => JSON.stringify(item)));
        count += items.length;
      }
      remark(`Exported ${counted(count, "retained message")}.`);
    },
  );

  usingApi(
    inTenant(
      retained,
      "import <file>",
      "Publish an export's messages as retained; - is standard input.",
    ),
    async ({ api, args, options: { tenant }, show }) => {
      const input = await readTwice(args[0]!);
      const { imported, expired } = await importRetained(api, tenant, input).finally(() =>
        input.close(),
      );
      const rest = expired === 0 ? "" : `, and left out ${expired} that had expired`;
      await show({ imported, expired }, () => [
        `Imported ${counted(imported, "retained message")}${rest}.`,
      ]);
    },
  );
}

/** Has the edge check every message before it publishes any, so that a bad file imports nothing. */
async function importRetained(
  api: ApiClient,
  tenant: string | undefined,
  { name, first, second }: ReadTwice,
): Promise<{ imported: number; expired: number }> {
  for await (const messages of retainedBatches(linesOf(first, name))) {
    await api.call("publish", { tenant, messages, isDryRun: true });
  }
  let [imported, expired] = [0, 0];
  try {
    for await (const messages of retainedBatches(linesOf(second, name), () => expired++)) {
      const { outcomes } = await api.call("publish", { tenant, messages });
      imported += outcomes.filter((outcome) => outcome !== "refused").length;
      if (!outcomes.includes("refused")) continue;
      throw new StartupError("Messages were refused, as they are when the store is full.");
    }
  } catch (error) {
    const cause = forTerminal(error);
    if (!(cause instanceof StartupError)) throw cause;
    const progress = `So far ${imported} were imported, and importing again is safe.`;
    throw new StartupError(`${cause.message} ${progress}`, { cause });
  }
  return { imported, expired };
}
