import { stringify } from "yaml";

export interface Grant {
  readonly role: "viewer" | "operator" | "admin";
  readonly tenant?: string;
  readonly payloads?: boolean;
}

export const tokenOf = (name: string) => `the-long-token-of-${name}`;

export const operatorsFile = (grants: Record<string, Grant>) =>
  stringify(
    Object.fromEntries(
      Object.entries(grants).map(([name, grant]) => [name, { ...grant, token: tokenOf(name) }]),
    ),
  );

/** An edge, as the helpers of admin.ts call it with this operator's token. */
export const by = (name: string, { adminPort }: { adminPort: number }) => ({
  adminPort,
  ownToken: tokenOf(name),
});
