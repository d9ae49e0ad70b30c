// Changes to the registry. They go to the first edge in the roster, so that its writers do not compete.
import { z } from "zod";
import { banSchema, type Device, type NamedDevice } from "@dunlin/access";
import { deviceChanges, deviceImport, type Imported, type Refusal } from "@dunlin/admin";
import { takes } from "./call.ts";

const text = z.string();
const deviceName = z.object({ tenant: text, name: text });

/** The edge that sends them has checked each, which is a large part of what an import costs. */
const checkedDevices = z.custom<NamedDevice[]>(Array.isArray);

/** Whether the operator who asks is held to the tenant. */
const isByTenant = z.boolean();

export type Edited<Result> = { result: Result } | Pick<Refusal, "kind" | "message">;

/** What one commit has changed. */
const registryChange = z.object({
  /** Its number. An edge that has missed the one before reads again all that it uses. */
  change: z.number(),
  devices: z.array(text),
  changesBans: z.boolean(),
});
export type RegistryChange = z.infer<typeof registryChange>;

export const registryCalls = {
  putDevices: takes(deviceImport.extend({ devices: checkedDevices, isByTenant })).gives<
    Edited<Imported>
  >(),
  changeDevice: takes(deviceName.extend({ changes: deviceChanges, isByTenant })).gives<
    Edited<Device>
  >(),
  deleteDevice: takes(deviceName).gives<Edited<null>>(),
  putBan: takes(banSchema).gives<Edited<null>>(),
  deleteBan: takes(banSchema.pick({ kind: true, value: true, tenant: true })).gives<Edited<null>>(),
  /** To a matcher. Null while no limit is known. */
  storeBytesMax: takes(z.null()).gives<number | null>(),
  /** To every edge. It answers once the change holds there. With null, the stream has been created. */
  followRegistry: takes(registryChange.nullable()).gives<null>(),
};
