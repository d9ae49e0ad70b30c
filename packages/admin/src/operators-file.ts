import { hash } from "node:crypto";
import { z } from "zod";
import {
  checkShape,
  faultAt,
  isPlaceholder,
  parseDocument,
  PLACEHOLDER_ADVICE,
  TENANT_NAME,
  type TextFile,
} from "@dunlin/access";
import { ROLES } from "./endpoint.ts";
import { BUILT_IN_OPERATORS, type Operator } from "./operators.ts";

const TOKEN_CHARACTERS_MIN = 16;
const NAME = /^[A-Za-z0-9][\w.@+-]{0,63}$/;

const entry = z.strictObject({
  role: z.enum(ROLES, "must be viewer, operator or admin"),
  // Also refuses `tenant:` with nothing after it, which must not come to mean every tenant.
  tenant: z.string().regex(TENANT_NAME, "must be a tenant's name, or be left out").optional(),
  payloads: z.stringbool("must be true or false").optional(),
  token: z
    .string()
    .refine((text) => !isPlaceholder(text), PLACEHOLDER_ADVICE)
    .regex(/^(?! )[ -~]*(?<! )$/, "must be printable ASCII, with no space at either end")
    .min(TOKEN_CHARACTERS_MIN, `must have at least ${TOKEN_CHARACTERS_MIN} characters`)
    .optional(),
  "token-sha256": z
    .string()
    .regex(/^[\da-f]{64}$/i, "must be 64 hexadecimal digits")
    .optional(),
});

/** A token is long and random, so a fast hash keeps it as well as a slow one would. */
export function digestOf(token: string): string {
  return hash("sha256", token);
}

export function operatorNameProblem(name: string): string | undefined {
  if (BUILT_IN_OPERATORS.some((each) => each === name)) return `the name "${name}" is reserved`;
  if (Object.hasOwn(entry.shape, name)) return `"${name}" must be indented, below its operator`;
  if (NAME.test(name)) return undefined;
  return "a name is 1 to 64 letters, digits or any of . _ @ + -, with a letter or digit first";
}

/** The operators, by the digests of their tokens. */
export function parseOperatorsFile(file: TextFile): Map<string, Operator> {
  const root = parseDocument(file);
  if (root.entries === undefined) {
    const advice = 'list each operator\'s name with a role below it, or write "{}" for nobody';
    throw faultAt(file.path, root.line, advice);
  }
  for (const [name, { line }] of root.entries) {
    const problem = operatorNameProblem(name);
    if (problem !== undefined) throw faultAt(file.path, line, problem);
  }

  const entries = checkShape(file, root, z.record(z.string(), entry));
  const operators = new Map<string, Operator>();
  for (const [name, { line }] of root.entries) {
    const fault = (cause: string): Error => faultAt(file.path, line, `"${name}" ${cause}`);
    const { role, tenant, payloads, token, "token-sha256": given } = entries[name]!;
    if ((token === undefined) === (given === undefined))
      throw fault('needs one of "token" and "token-sha256"');
    if (payloads === false && role !== "viewer")
      throw fault(`is an ${role}, and only a viewer can be kept from payloads`);
    const digest = given?.toLowerCase() ?? digestOf(token!);
    const other = operators.get(digest);
    if (other !== undefined) throw fault(`has the same token as "${other.name}"`);
    operators.set(digest, { name, role, tenant, seesPayloads: payloads ?? role !== "viewer" });
  }
  return operators;
}
