import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { digestOf } from "@dunlin/admin";
import { succeed } from "../operations/admin.ts";
import { refusal, scratchFolder } from "./command.ts";

test("operators are added and removed, and the file's other lines stay", async () => {
  const file = join(scratchFolder(), "operators.yaml");
  const vic = "# The wall's screen.\nvic: { role: viewer, token: the-token-of-a-viewer }\n";
  writeFileSync(file, `bob:\n  role: admin\n  token: the-token-of-an-admin\n${vic}`);

  const token = await succeed("operators", "add", file, "ann", "--tenant=007", "--payloads");
  await succeed("operators", "remove", file, "bob");

  const grant = "  role: viewer\n  tenant: 007\n  payloads: true\n";
  const ann = `ann:\n${grant}  token-sha256: ${digestOf(token.trim())}\n`;
  expect(readFileSync(file, "utf8")).toBe(vic + ann);
  expect(await refusal("operators", "add", file, "ann")).toMatch(/has ann already/);

  writeFileSync(file, ann);
  await succeed("operators", "remove", file, "ann");
  expect(readFileSync(file, "utf8")).toBe("{}\n");
});
