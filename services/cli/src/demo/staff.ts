// The demo's operators. What they do fills the registry, the bans and the audit log.
import { randomBytes } from "node:crypto";
import { ApiClient, ApiError, type Role } from "@dunlin/admin";
import { makeToken } from "../admin/token/own-token.ts";
import { BANNED_CLIENT, RETIRED_TURBINE, TURBINES } from "./wind-farm.ts";

/** More than fit on one of the console's pages. */
const SENSOR_COUNT = 60;

type Grants = Record<"ada" | "otto" | "wallboard", { role: Role; token: string }>;

/** The contents of an operators file. */
export function hireStaff(): Grants {
  return {
    ada: { role: "admin", token: makeToken() },
    otto: { role: "operator", token: makeToken() },
    wallboard: { role: "viewer", token: makeToken() },
  };
}

/** Resolves with each turbine's password, by its name. */
export async function runStaff(base: string, grants: Grants): Promise<Map<string, string>> {
  const by = (name: keyof Grants): ApiClient => new ApiClient({ base, token: grants[name].token });

  const sensors = Array.from({ length: SENSOR_COUNT }, (_, index) => ({
    name: `vane-${String(index + 1).padStart(2, "0")}`,
    type: "wind-vane",
    certificates: [randomBytes(32).toString("hex")],
  }));
  await by("ada").call("importDevices", { devices: sensors });
  const passwords = await Promise.all(
    [...TURBINES, RETIRED_TURBINE].map(async ({ name, field }) => {
      const device = { name, type: "turbine", attributes: { field }, generatesPassword: true };
      return [name, (await by("ada").call("addDevice", device)).password!] as const;
    }),
  );

  await by("otto").call("disableDevice", { name: RETIRED_TURBINE.name });
  await by("otto").call("addBan", {
    kind: "client",
    value: BANNED_CLIENT,
    reason: "It subscribed to everything",
  });
  await by("otto").call("addBan", {
    kind: "address",
    value: "203.0.113.0/24",
    seconds: 86_400,
    reason: "A flood of connects",
  });
  await by("wallboard")
    .call("enableDevice", { name: RETIRED_TURBINE.name })
    .catch((error: unknown) => {
      // A viewer is refused, which is what the audit log is to show.
      if (!(error instanceof ApiError && error.status === 403)) throw error;
    });
  return new Map(passwords);
}
