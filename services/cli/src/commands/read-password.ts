import { createInterface } from "node:readline";
import { Writable } from "node:stream";
import { toSecret } from "@dunlin/access";
import { StartupError } from "@dunlin/runtime";

/** The most that MQTT can carry. */
const passwordBytesMax = 65_535;

/** Asks twice on a terminal. Otherwise the password is the one line of standard input. */
export async function readPassword(): Promise<Buffer> {
  const bytes = process.stdin.isTTY ? Buffer.from(await askTwice()) : await readInput();
  return Buffer.from(toSecret(bytes, "The password"));
}

async function readInput(): Promise<Buffer> {
  let bytes = Buffer.alloc(0);
  for await (const chunk of process.stdin as AsyncIterable<Buffer>) {
    bytes = Buffer.concat([bytes, chunk]);
    if (bytes.length > passwordBytesMax) throw new StartupError("The password is too long.");
  }
  return bytes;
}

/**
 * One reader serves both prompts. The libraries `read` and `@inquirer/password` open one for each,
 * and so lose the second line, and wait for ever, when both are pasted or sent by a script at once.
 */
async function askTwice(): Promise<string> {
  const noEcho = new Writable({ write: (_chunk, _encoding, done) => done() });
  const terminal = createInterface({
    input: process.stdin,
    output: noEcho,
    terminal: true,
    historySize: 0,
  });
  const lines: AsyncIterator<string, undefined> = terminal[Symbol.asyncIterator]();
  const ask = async (prompt: string): Promise<string> => {
    process.stderr.write(prompt);
    const { value } = await lines.next();
    process.stderr.write("\n");
    if (value === undefined) throw new StartupError("No password was given.");
    return value;
  };
  try {
    const password = await ask("Password: ");
    if (password === (await ask("Again: "))) return password;
    throw new StartupError("The two passwords differ.");
  } finally {
    terminal.close();
  }
}
