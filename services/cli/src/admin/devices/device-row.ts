import { deviceFields, namedDevice, type NamedDevice } from "@dunlin/access";
import { firstProblem } from "@dunlin/admin";
import { StartupError } from "@dunlin/runtime";

const rowSchema = namedDevice.extend({ tenant: deviceFields.tenant.optional() });

export interface DeviceRow {
  readonly line: number;
  readonly tenant: string | undefined;
  readonly device: NamedDevice;
  /** Plain, and yet to be hashed. */
  readonly password?: string | undefined;
}

export interface BadRow {
  readonly line: number;
  readonly problem: string;
}

/** `read` gives the row's fields, or throws a StartupError. */
export function toRow(line: number, read: () => unknown, password?: string): DeviceRow | BadRow {
  try {
    const { data, error } = rowSchema.safeParse(read());
    if (error) return { line, problem: firstProblem(error) };
    const { tenant, ...device } = data;
    return { line, tenant, device, password };
  } catch (error) {
    if (!(error instanceof StartupError)) throw error;
    return { line, problem: error.message.replace(/\.$/, "") };
  }
}
