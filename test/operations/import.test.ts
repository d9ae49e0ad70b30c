import { appendFileSync, readdirSync, statSync } from "node:fs";
import { join } from "node:path";
import { expect } from "vitest";
import { BUNDLE, runJob, scratchFolder } from "../cli/command.ts";
import { sharingCluster } from "../support/fixtures.ts";
import { numbered } from "../support/messages.ts";
import { command, startCommand } from "./admin.ts";

const test = sharingCluster({ edges: 1 });

const lineOf = (topic: string, payload = "x") => `${JSON.stringify({ topic, payload })}\n`;

test("a file larger than the command's heap is imported, exported and piped", async ({
  e1,
  ns,
}) => {
  const [folder, temporary] = [scratchFolder(), scratchFolder()];
  const [path, exported] = [join(folder, "in"), join(folder, "out")];
  for (const topic of numbered(800)) appendFileSync(path, lineOf(topic, "x".repeat(100_000)));
  const env = {
    NODE_OPTIONS: "--max-old-space-size=64",
    DUNLIN_ADMIN_PORT: String(e1.adminPort),
    TMPDIR: temporary,
  };
  const shell = async (script: string) => {
    const job = runJob("sh", ["-c", script, BUNDLE, ns, path, exported], env);
    expect(await job.ended(), job.stderr).toBe(0);
    return job.stdout;
  };

  const done = "Imported 800 retained messages.\n";
  expect(await shell('"$0" retained import --tenant "$1" "$2"')).toBe(done);
  await shell('"$0" retained export --tenant "$1" > "$3"');
  expect(statSync(exported).size).toBeGreaterThan(statSync(path).size);
  expect(await shell('cat "$3" | "$0" retained import --tenant "$1" /dev/stdin')).toBe(done);
  expect(readdirSync(temporary)).toEqual([]);
});

test("standard input is checked whole before any of it is imported", async ({ e1, ns }) => {
  const good = numbered(2500)
    .map((topic) => lineOf(topic))
    .join("");
  const importing = async (text: string) => {
    const job = startCommand(e1, "retained", "import", "-", `--tenant=${ns}`);
    job.child.stdin.end(text);
    return `${await job.ended()} ${job.stdout}${job.stderr}`;
  };

  expect(await importing(`${good}{"topic"`)).toMatch(/^2 standard input, line 2501: each line/);
  expect(await importing(good + lineOf("a/+"))).toMatch(/^2 .*"a\/\+" is refused/);
  expect(await importing(good + lineOf("a", "\ud800"))).toMatch(/^2 .*2501: .*half a character/);
  expect(await command(e1, "retained", "list", `--tenant=${ns}`)).toBe("No retained messages.\n");
  expect(await importing(good)).toBe("0 Imported 2500 retained messages.\n");
});
