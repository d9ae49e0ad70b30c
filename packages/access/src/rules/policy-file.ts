import { z } from "zod";
import { type DocumentNode, parseDocument, shapeFaults } from "../files/document.ts";
import { Faults } from "../files/faults.ts";
import { faultAt, refuseEmpty, type TextFile } from "../files/text-file.ts";
import { type Condition, parseConditions } from "./policy-condition.ts";
import {
  type Items,
  type PolicyRule,
  type Statement,
  StatementReader,
} from "./policy-statement.ts";

export interface PolicyFile {
  readonly rules: readonly PolicyRule[];
  /** What has no effect here, and cannot make the policy grant more than was meant. */
  readonly warnings: readonly string[];
}

const texts = z.preprocess(
  (value) => [value].flat(),
  z.array(z.string().min(1, "must not be empty")).min(1, "must not be empty"),
);
const statementShape = z.strictObject({
  Sid: z.string().optional(),
  Effect: z.enum(["Allow", "Deny"], 'must be "Allow" or "Deny"'),
  Action: texts.optional(),
  NotAction: texts.optional(),
  Resource: texts.optional(),
  NotResource: texts.optional(),
  Condition: z.unknown().optional(),
  Principal: z
    .custom(() => false, "needs AWS IAM identities, which Dunlin does not have")
    .optional(),
});
const policyShape = z.strictObject({
  Version: z.literal("2012-10-17", 'must be "2012-10-17"'),
  Id: z.string().optional(),
  Statement: z.custom((value) => typeof value === "object", "must hold keys and values"),
});

/** Throws all the file's faults at once. What we do not implement is one: ignoring it could grant. */
export function parsePolicyFile(file: TextFile): PolicyFile {
  refuseEmpty(file, 'to allow nothing, write {"Version": "2012-10-17", "Statement": []}');
  const root = unwrap(file, parseDocument(file));
  const faults = new Faults();
  for (const fault of shapeFaults(file, root, policyShape)) faults.add(fault);
  const reader = new StatementReader(file.path, faults);
  const statements = root.entries?.get("Statement")?.node;
  for (const node of statements?.items ?? (statements?.entries ? [statements] : [])) {
    if (node.entries) reader.read(statementOf(file, node, faults));
    else faults.add(faultAt(file.path, node.line, '"Statement" must hold keys and values'));
  }
  faults.throwIfAny();
  return { rules: reader.rules, warnings: reader.warnings };
}

/** `aws iot get-policy` prints the document as a string: beside other facts or, with --query, alone. */
function unwrap(file: TextFile, root: DocumentNode): DocumentNode {
  const wrapped = root.entries?.has("Statement") ? undefined : root.entries?.get("policyDocument");
  const node = wrapped?.node ?? root;
  const { text, line } = node;
  return text?.trimStart().startsWith("{") ? parseDocument({ path: file.path, text }, line) : node;
}

/** As much of it as is well formed, so that the faults in that are found too. */
function statementOf(file: TextFile, node: DocumentNode, faults: Faults): Statement {
  for (const fault of shapeFaults(file, node, statementShape)) faults.add(fault);
  const entries = node.entries!;
  const itemsOf = (key: string): Items => {
    const [plain, negated] = [entries.get(key), entries.get(`Not${key}`)];
    if (plain && negated)
      faults.add(faultAt(file.path, negated.line, `give "${key}" or "Not${key}", not both`));
    const list = (plain ?? negated)?.node;
    if (list === undefined)
      faults.add(faultAt(file.path, node.line, `"${key}" must be given, as text`));
    const items = (list?.items ?? (list ? [list] : [])).flatMap(({ text, line }) =>
      text ? { text, line } : [],
    );
    return { items, isNegated: plain === undefined && negated !== undefined };
  };
  const isDeny = entries.get("Effect")?.node.text?.toLowerCase() === "deny";
  const [names, arns] = [itemsOf("Action"), itemsOf("Resource")];
  const readConditions = (): Condition[] => {
    const block = entries.get("Condition");
    return (block && faults.attempt(() => parseConditions(file.path, block, isDeny))) ?? [];
  };
  return { isDeny, names, arns, readConditions };
}
