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

  const list = withLimit(inTenant(retained, "list [filter]", "List retained messages."));
  usingApi<{ limit?: number }>(list, (call) => {
    const payloadBytes = call.options.json ? undefined : PREVIEW_BYTES;
    const request = { filter: call.args[0], payloadBytes };
    return printList(call, "listRetained", request, "retained messages", {
      TOPIC: (each) => each.topic,
      QOS: (each) => each.qos,
      SIZE: (each) => size(each.payloadBytes),
      PAYLOAD: payloadText,
    });
  });

  const getHelp = "Print a payload: escaped on a terminal, and otherwise as it is.";
  const get = inTenant(retained, "get <topic>", getHelp);
  usingApi(get, async ({ api, tenant, args, options, show }) => {
    const message = await api.call("getRetained", { tenant, topic: args[0]! });
    refuseHidden(message);
    if (options.json || process.stdout.isTTY)
      await show(message, () => payloadText(message).split("\n"));
    else await printBytes(Buffer.from(message.payload, message.encoding));
  });

  const clear = inTenant(retained, "delete <topic>", "Clear a topic's retained message.");
  usingApi(clear, async ({ api, tenant, args, show }) => {
    const topic = args[0]!;
    await show(await api.call("deleteRetained", { tenant, topic }), () => [`Cleared ${topic}.`]);
  });

  const exportHelp = "Print retained messages whole, as JSON lines.";
  usingApi(inTenant(retained, "export [filter]", exportHelp), async ({ api, tenant, args }) => {
    const request = { tenant, filter: args[0], payloadBytes: WHOLE_BYTES };
    let count = 0;
    for await (const { items } of api.pages("listRetained", request)) {
      items.forEach(refuseHidden);
      await print(items.map((item) => JSON.stringify(item)));
      count += items.length;
    }
    remark(`Exported ${counted(count, "retained message")}.`);
  });

  const importHelp = "Publish an export's messages as retained; - is standard input.";
  usingApi(inTenant(retained, "import <file>", importHelp), async ({ api, tenant, args, show }) => {
    const input = await readTwice(args[0]!);
    const counts = await importRetained(api, tenant, input).finally(() => input.close());
    const rest = counts.expired === 0 ? "" : `, and left out ${counts.expired} that had expired`;
    await show(counts, () => [`Imported ${counted(counts.imported, "retained message")}${rest}.`]);
  });
}

/** An empty output would pass for the payload. */
function refuseHidden({ isHidden }: views.Message): void {
  if (isHidden) throw new StartupError("This token is a viewer's, who may not see payloads.");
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
