// What each change to the registry does, and when it is refused. No sentence names another tenant's device.
import { deviceSettings, passwordIdOf, type Ban, type Device } from "@dunlin/access";
import { firstProblem, Refusal, type DeviceChanges, type Imported } from "@dunlin/admin";
import { isSameDevice, rowKeys, type Draft, type Registry } from "@dunlin/store";
import type { CallRequest } from "@dunlin/wire";

/** Every edge has them all in memory. */
const BANS_MAX = 10_000;
/** So that one tenant's operators cannot use them all up. */
const TENANT_BANS_MAX = 1000;

type PolicyProblem = (policy: string) => string | undefined;

export async function findDevice(
  registry: Registry,
  tenant: string,
  name: string,
): Promise<Device> {
  const device = await registry.device(name);
  if (device?.tenant === tenant) return device;
  throw new Refusal("missing", `There is no such device in the tenant ${tenant}.`);
}

export async function putDevices(
  draft: Draft,
  { tenant, devices, existing, isDryRun, isByTenant }: CallRequest<"putDevices">,
  policyProblem: PolicyProblem,
  listedTenantOf: (name: string) => string | undefined,
): Promise<Imported> {
  const outcome: Imported = { added: 0, replaced: 0, skipped: [], problems: [] };
  // Together, since one at a time each page would cost a round trip.
  const olds = await Promise.all(devices.map(({ name }) => draft.registry.device(name)));
  const names = new Set<string>();
  const put = async (device: Device, index: number): Promise<string | undefined> => {
    const old = olds[index];
    if (names.size === names.add(device.name).size) return "its name is given twice";
    if (old && old.tenant !== tenant)
      return "its name is taken: names are unique among all tenants";
    if (!old && (listedTenantOf(device.name) ?? tenant) !== tenant)
      return "tenants-file gives its name to another tenant";
    if (old && (existing === "skip" || isSameDevice(old, device)))
      return void outcome.skipped.push(index);
    if (old && existing === "refuse") return "it is registered already, with other settings";
    outcome[old ? "replaced" : "added"]++;
    return firstOf(device.policies, policyProblem) ?? (await putDevice(draft, device, old));
  };
  for (const [index, given] of devices.entries()) {
    const problem = await put(withYielding({ tenant, ...given }, olds[index], isByTenant), index);
    if (problem !== undefined) outcome.problems.push({ index, problem });
  }
  if (isDryRun || outcome.problems.length > 0) draft.rows.clear();
  return outcome;
}

export async function changeDevice(
  draft: Draft,
  { tenant, name, changes, isByTenant }: CallRequest<"changeDevice">,
  policyProblem: PolicyProblem,
): Promise<Device> {
  const old = await findDevice(draft.registry, tenant, name);
  const { data, error } = deviceSettings.safeParse(changed(old, changes));
  if (error) throw cannotChange(firstProblem(error));
  const device = withYielding({ name, tenant, ...data }, old, isByTenant);
  const problem =
    firstOf(changes.addPolicies, policyProblem) ?? (await putDevice(draft, device, old));
  if (problem !== undefined) throw cannotChange(problem);
  return device;
}

export async function putBan(draft: Draft, ban: Ban, nowMs: number): Promise<void> {
  const others = (await bansInForce(draft, nowMs)).filter((each) => !isSameBan(each, ban));
  const own = others.filter(({ tenant }) => tenant !== undefined && tenant === ban.tenant);
  if (others.length >= BANS_MAX || own.length >= TENANT_BANS_MAX) {
    const limits = `There may be ${BANS_MAX} bans, and ${TENANT_BANS_MAX} for one tenant`;
    throw new Refusal("too-large", `${limits}: remove some, or ban a range.`);
  }
  draft.putBan(ban);
}

export async function deleteBan(
  draft: Draft,
  name: CallRequest<"deleteBan">,
  nowMs: number,
): Promise<void> {
  const ban = (await bansInForce(draft, nowMs)).find((each) => isSameBan(each, name));
  const where = name.tenant === undefined ? "for every tenant" : `for the tenant ${name.tenant}`;
  if (ban === undefined) throw new Refusal("missing", `There is no such ban ${where}.`);
  draft.deleteBan(ban);
}

export function isInForce({ untilMs = Infinity }: Ban, nowMs: number): boolean {
  return nowMs < untilMs;
}

/** It also removes those that have run out. */
async function bansInForce(draft: Draft, nowMs: number): Promise<Ban[]> {
  const bans = await draft.registry.bans();
  for (const ban of bans) if (!isInForce(ban, nowMs)) draft.deleteBan(ban);
  return bans.filter((ban) => isInForce(ban, nowMs));
}

function isSameBan(a: Ban, b: CallRequest<"deleteBan">): boolean {
  return rowKeys.ban(a) === rowKeys.ban(b);
}

/** Whoever first registered a name or a certificate decides whether it yields, whoever edits later. */
function withYielding(device: Device, old: Device | undefined, isByTenant: boolean): Device {
  const yields = (each: string): boolean =>
    old?.certificates?.includes(each)
      ? old.yieldingCertificates?.includes(each) === true
      : isByTenant;
  return {
    ...device,
    hasYieldingName: old ? old.hasYieldingName : isByTenant,
    yieldingCertificates: device.certificates?.filter(yields),
  };
}

async function putDevice(draft: Draft, device: Device, old?: Device): Promise<string | undefined> {
  const taken = await draft.put(device, old);
  if (taken === undefined) return undefined;
  const isNeighbour = (await draft.registry.device(taken.holder))?.tenant === device.tenant;
  const holder = isNeighbour ? `the device ${taken.holder}` : "another device";
  return `the certificate ${taken.fingerprint} belongs to ${holder}`;
}

function changed(old: Device, changes: DeviceChanges): unknown {
  const orOld = <T>(value: T | null | undefined, was: T | undefined): T | undefined =>
    value === undefined ? was : (value ?? undefined);
  const attributes = without(
    "attribute",
    Object.entries(old.attributes ?? {}),
    changes.removeAttributes,
    ([key]) => key,
  );
  const list = (
    noun: string,
    was?: string[],
    removed?: string[],
    added: string[] = [],
  ): string[] => {
    const idOf = noun === "password" ? passwordIdOf : String;
    return [...new Set([...without(noun, was ?? [], removed, idOf), ...added])];
  };
  const { removeCertificates, addCertificates, removePasswordIds, addPasswordHashes } = changes;
  return {
    isEnabled: changes.isEnabled ?? old.isEnabled,
    type: orOld(changes.type, old.type),
    certificates: list("certificate", old.certificates, removeCertificates, addCertificates),
    passwordHashes: list("password", old.passwordHashes, removePasswordIds, addPasswordHashes),
    policies: list("policy", old.policies, changes.removePolicies, changes.addPolicies),
    attributes: { ...Object.fromEntries(attributes), ...changes.setAttributes },
    messageRateMax: orOld(changes.messageRateMax, old.messageRateMax),
    byteRateMax: orOld(changes.byteRateMax, old.byteRateMax),
  };
}

/** A slip in what is to be removed must not pass for its removal. */
function without<Item>(
  noun: string,
  items: Item[],
  removed: string[] | undefined,
  idOf: (item: Item) => string,
): Item[] {
  const absent = removed?.find((id) => !items.some((item) => idOf(item) === id));
  if (absent !== undefined) throw cannotChange(`it has no ${noun} ${absent}`);
  return items.filter((item) => !removed?.includes(idOf(item)));
}

function firstOf(policies: string[] | undefined, problemOf: PolicyProblem): string | undefined {
  return policies?.map(problemOf).find((problem) => problem !== undefined);
}

function cannotChange(problem: string): Refusal {
  return new Refusal("invalid", `The device cannot be changed: ${problem}.`);
}
