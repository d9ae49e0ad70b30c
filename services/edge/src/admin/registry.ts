import {
  banValueOf,
  generatePassword,
  hashPassword,
  ITERATIONS,
  passwordIdOf,
  type Access,
  type Ban,
  type BanKind,
  type Device,
  type NamedDevice,
} from "@dunlin/access";
import {
  Refusal,
  takePage,
  type DeviceChanges,
  type DeviceView,
  type Operator,
  type Output,
  type Paging,
  type Parsed,
  type registryEndpoints,
  type views,
} from "@dunlin/admin";
import { rowKeys } from "@dunlin/store";
import { FormatError, type Answer, type CallRequest } from "@dunlin/wire";
import type { Cluster } from "../cluster.ts";
import { findDevice, isInForce } from "../registry/edits.ts";
import type { RegistryWatch } from "../registry/registry-watch.ts";

/** Having read this many, a search ends its page early. */
const SCANNED_DEVICES_MAX = 50_000;

type Name = keyof typeof registryEndpoints;
type Edit = "putDevices" | "changeDevice" | "deleteDevice" | "putBan" | "deleteBan";
type ResultOf<Call extends Edit> = Extract<Answer<Call>, { result: unknown }>["result"];

export interface RegistryDeps {
  readonly cluster: Cluster;
  readonly access: Pick<Access, "devices">;
  readonly registryWatch: Pick<RegistryWatch, "registry" | "catchUp">;
}

export function registryHandlers(deps: RegistryDeps): {
  [Each in Name]: (request: Parsed<Each>, caller: Operator) => Promise<Output<Each>>;
} {
  const { cluster, access, registryWatch } = deps;
  const { registry } = registryWatch;
  const now = (): number => cluster.scope.clock.nowMs();
  const read = <T>(work: () => Promise<T>): Promise<T> =>
    registryWatch.catchUp().then(work).catch(explainDamage);
  const editDevices: <Call extends Edit>(
    call: Call,
    request: CallRequest<Call>,
  ) => Promise<ResultOf<Call>> = (call, request) => {
    if (access.devices !== undefined) return edit(cluster, call, request);
    throw new Refusal("invalid", "The registry is off: start the edges with --device-registry.");
  };
  const change = async (
    tenant: string,
    name: string,
    changes: DeviceChanges,
    caller: Operator,
  ): Promise<DeviceView> =>
    viewOf(await editDevices("changeDevice", { tenant, name, changes, ...originOf(caller) }));

  return {
    listDevices: ({ tenant, search, certificate, ...paging }) =>
      read(async () => {
        if (certificate !== undefined) {
          const device = await registry.device((await registry.holderOf(certificate)) ?? "");
          return { items: device?.tenant === tenant ? [viewOf(device)] : [] };
        }
        const text = search.trim().toLowerCase();
        const { items, next } = await pageOfDevices(deps, tenant, paging, text);
        return { items: items.map(viewOf), next };
      }),
    exportDevices: ({ tenant, ...paging }) =>
      read(async () => {
        const { items, next } = await pageOfDevices(deps, tenant, paging, "");
        return { items: items.map(exported), next };
      }),
    showDevice: ({ tenant, name }) => read(() => findDevice(registry, tenant, name)).then(viewOf),
    addDevice: async ({ tenant, password: chosen, generatesPassword, ...given }, caller) => {
      const { password, hashes } = await newPasswords(chosen, generatesPassword);
      const device = { ...given, passwordHashes: [...(given.passwordHashes ?? []), ...hashes] };
      const request = { tenant, devices: [device], existing: "skip" as const, isDryRun: false };
      const { problems, skipped } = await editDevices("putDevices", {
        ...request,
        ...originOf(caller),
      });
      const problem = skipped.length > 0 ? "it is registered already" : problems[0]?.problem;
      if (problem === undefined) return { device: viewOf({ tenant, ...device }), password };
      throw new Refusal("invalid", `The device cannot be added: ${problem}.`);
    },
    updateDevice: async (
      { tenant, name, password: chosen, generatesPassword, ...changes },
      caller,
    ) => {
      const { password, hashes } = await newPasswords(chosen, generatesPassword);
      const addPasswordHashes = [...(changes.addPasswordHashes ?? []), ...hashes];
      return {
        device: await change(tenant, name, { ...changes, addPasswordHashes }, caller),
        password,
      };
    },
    disableDevice: ({ tenant, name }, caller) => change(tenant, name, { isEnabled: false }, caller),
    enableDevice: ({ tenant, name }, caller) => change(tenant, name, { isEnabled: true }, caller),
    deleteDevice: async (name) => (await editDevices("deleteDevice", name)) ?? {},
    importDevices: async (request, caller) =>
      editDevices("putDevices", { ...request, ...originOf(caller) }),

    listBans: ({ tenant, ...paging }) =>
      read(async () => {
        const isListed = (ban: Ban): boolean =>
          isInForce(ban, now()) && (tenant === undefined || ban.tenant === tenant);
        return takePage((await registry.bans()).filter(isListed), rowKeys.ban, paging);
      }),
    addBan: async ({ kind, value, tenant, reason, seconds }) => {
      const atMs = now();
      const untilMs = seconds && atMs + Math.ceil(seconds * 1000);
      const ban = { kind, value: valueOf(kind, value), tenant, reason, atMs, untilMs };
      await edit(cluster, "putBan", ban);
      return ban;
    },
    removeBan: async ({ kind, value, tenant }) =>
      (await edit(cluster, "deleteBan", { kind, value: valueOf(kind, value), tenant })) ?? {},
  };
}

async function edit<Call extends Edit>(
  { mesh, membership, id }: Cluster,
  call: Call,
  request: CallRequest<Call>,
): Promise<ResultOf<Call>> {
  const answer: Answer<Edit> | undefined = await mesh.call(
    membership.roster.edges[0] ?? id,
    call,
    request,
  );
  if (answer === undefined) {
    const advice = "see whether it was made, and repeat it if not";
    throw new Refusal("unavailable", `The edge that was making the change has left: ${advice}.`);
  }
  if ("result" in answer) return answer.result;
  throw new Refusal(answer.kind, answer.message);
}

/** A page ends only at one of the tenant's own devices, since its cursor is a name. */
async function pageOfDevices(
  { registryWatch }: RegistryDeps,
  tenant: string,
  { after, limit }: Paging,
  search: string,
): Promise<views.Page<Device>> {
  const items: Device[] = [];
  let scannedCount = 0;
  for await (const devices of registryWatch.registry.devices(after)) {
    for (const device of devices) {
      scannedCount++;
      if (device.tenant !== tenant) continue;
      if (device.name.toLowerCase().includes(search)) {
        if (items.length === limit) return { items, next: items.at(-1)!.name };
        items.push(device);
      }
      if (scannedCount >= SCANNED_DEVICES_MAX) return { items, next: device.name };
    }
  }
  return { items };
}

async function newPasswords(
  chosen: string | undefined,
  generates: boolean,
): Promise<{ password: string | undefined; hashes: string[] }> {
  const generated = generates ? generatePassword() : undefined;
  const hash =
    chosen === undefined ? undefined : await hashPassword(Buffer.from(chosen), ITERATIONS);
  const hashes = [hash, generated?.hash].filter((each) => each !== undefined);
  return { password: generated?.password, hashes };
}

function originOf({ tenant }: Operator): { isByTenant: boolean } {
  return { isByTenant: tenant !== undefined };
}

/** Without what an import works out for itself. */
function exported(device: Device): NamedDevice {
  const unset = { tenant: undefined, hasYieldingName: undefined, yieldingCertificates: undefined };
  return { ...device, ...unset };
}

function viewOf(device: Device): DeviceView {
  const { name, tenant, type, messageRateMax, byteRateMax } = device;
  return {
    name,
    tenant,
    isEnabled: device.isEnabled ?? true,
    type,
    certificates: [...new Set(device.certificates)],
    passwordIds: [...new Set(device.passwordHashes)].map(passwordIdOf),
    policies: [...new Set(device.policies)],
    attributes: device.attributes ?? {},
    messageRateMax,
    byteRateMax,
  };
}

function valueOf(kind: BanKind, text: string): string {
  const value = banValueOf(kind, text);
  if (value !== undefined) return value;
  const wanted =
    kind === "address" ? "an IP address, or a range such as 10.0.0.0/8" : "a SHA-256 fingerprint";
  throw new Refusal("invalid", `The ${kind} must be ${wanted}.`);
}

function explainDamage(error: unknown): never {
  if (!(error instanceof FormatError)) throw error;
  throw new Refusal("unavailable", `The registry cannot be read: ${error.message}.`);
}
