import type { Command } from "commander";
import { consoleLink } from "../../console-link.ts";
import { usingApi } from "./command.ts";

export function addConsoleCommand(program: Command): void {
  usingApi(
    program.command("console").description("Print a link that opens the console, signed in."),
    async ({ api, show }) => {
      // A link that would not work is refused here, with the reason.
      await api.call("status", {});
      const { base, token } = api.target;
      await show({ link: consoleLink(base, token), token }, ({ link }) => [link]);
    },
  );
}
