import { stringify } from "yaml";
import { hashPassword } from "@dunlin/access";
import { Mount } from "../access/mount.ts";
import { numbered } from "../support/messages.ts";
import { operatorsFile, tokenOf } from "./operators.ts";

export const CROWD = numbered(105).map((at) => `tenant-${at}`);
const TENANTS = ["acme", "globex", "initech", "umbrella", ...CROWD];
const hash = await hashPassword(Buffer.from("password"), 1);

/** The user `ann` is in the default tenant, and every other in a tenant of the same name. */
export const as = (username: string) => ({ username, password: "password" });
export const AS_ROOT = `--admin-token=${tokenOf("root")}`;
export const ROOT_HEADERS = { authorization: `Bearer ${tokenOf("root")}` };

export function policyDenying(filter: string) {
  const Resource = `arn:aws:iot:*:*:topicfilter/${filter}`;
  const Statement = [
    { Effect: "Allow", Action: "iot:*", Resource: "*" },
    { Effect: "Deny", Action: "iot:Connect", Resource: "arn:aws:iot:*:*:client/flood-*" },
    { Effect: "Deny", Action: "iot:Subscribe", Resource },
  ];
  return JSON.stringify({ Version: "2012-10-17", Statement });
}

/** Flags for a cluster with users, tenants, rules, and the operators `root` and `acme`. */
export function secured() {
  const users = ["ann", ...TENANTS];
  const mount = new Mount({
    operators: operatorsFile({ root: { role: "admin" }, acme: { role: "viewer", tenant: "acme" } }),
    passwords: users.map((name) => `${name}:${hash}\n`).join(""),
    tenants: stringify(Object.fromEntries(TENANTS.map((name) => [name, { users: [name] }]))),
  });
  const policies = new Mount({
    "all.json": policyDenying("secret/*"),
    "attachments.yaml": stringify({ all: users }),
  });
  const flags = {
    "operators-file": mount.path("operators"),
    "password-file": mount.path("passwords"),
    "tenants-file": mount.path("tenants"),
    "policy-dir": policies.folder,
    "max-inbox-bytes": 65_536,
  };
  return { flags, policies };
}
