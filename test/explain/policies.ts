import { passwordFile } from "../access/helpers.ts";
import { Mount } from "../access/mount.ts";

export interface Denial {
  readonly action: "Publish" | "Receive" | "Subscribe";
  /** `*` stands for any text. */
  readonly resource: string;
}

export function policyWith(denials: readonly Denial[]): string {
  const denied = denials.map(({ action, resource }) => ({
    Effect: "Deny",
    Action: `iot:${action}`,
    Resource: `arn:aws:iot:*:*:${action === "Subscribe" ? "topicfilter" : "topic"}/${resource}`,
  }));
  const Statement = [{ Effect: "Allow", Action: "iot:*", Resource: "*" }, ...denied];
  return JSON.stringify({ Version: "2012-10-17", Statement });
}

/** The flags of a cluster whose users may each do all but what is listed, and their policies' folder. */
export async function usersWith(denials: Record<string, readonly Denial[]>) {
  const users = Object.keys(denials);
  const passwords = new Mount({ passwords: await passwordFile(...users) });
  const policies = new Mount<string>({
    ...Object.fromEntries(users.map((user) => [`${user}.json`, policyWith(denials[user]!)])),
    "attachments.yaml": users.map((user) => `${user}: ${user}`).join("\n"),
  });
  const flags = { "password-file": passwords.path("passwords"), "policy-dir": policies.folder };
  return { flags, policies };
}
