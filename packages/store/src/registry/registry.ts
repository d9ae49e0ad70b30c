import type { Ban, Device } from "@dunlin/access";
import { decodeBan, decodeDevice, encodeDevice, PREFIXES, rowKeys } from "./rows.ts";
import type { Table } from "./table.ts";

/** Devices, certificates and bans, as a table has them. */
export class Registry {
  constructor(private readonly table: Pick<Table, "get" | "range">) {}

  async device(name: string): Promise<Device | undefined> {
    const key = rowKeys.device(name);
    const value = await this.table.get(key);
    return value === undefined ? undefined : decodeDevice([key, value]);
  }

  /** The name of the device that has a certificate. */
  holderOf(fingerprint: string): Promise<string | undefined> {
    return this.table.get(rowKeys.certificate(fingerprint));
  }

  /** By name, a few at a time. */
  async *devices(after = ""): AsyncGenerator<Device[]> {
    for await (const rows of this.table.range(PREFIXES.device, rowKeys.device(after)))
      yield rows.map(decodeDevice);
  }

  /** Those that have run out included. */
  async bans(): Promise<Ban[]> {
    const bans: Ban[] = [];
    for await (const rows of this.table.range(PREFIXES.ban)) bans.push(...rows.map(decodeBan));
    return bans;
  }
}

/** The changes of one commit. Its reads see them. */
export class Draft {
  readonly rows = new Map<string, string | undefined>();
  readonly changedDevices: string[] = [];
  changesBans = false;
  /** About how much the registry grows by. */
  addedBytes = 0;
  readonly registry: Registry;

  constructor(table: Pick<Table, "get" | "range">) {
    this.registry = new Registry({
      get: (key) => (this.rows.has(key) ? Promise.resolve(this.rows.get(key)) : table.get(key)),
      range: (prefix, after) => table.range(prefix, after),
    });
  }

  /** If another device has one of its certificates, it changes nothing and says which. */
  async put(
    device: Device,
    old: Device | undefined,
  ): Promise<{ fingerprint: string; holder: string } | undefined> {
    const { name, certificates = [] } = device;
    for (const fingerprint of certificates) {
      const holder = await this.registry.holderOf(fingerprint);
      if (holder !== undefined && holder !== name) return { fingerprint, holder };
    }
    if (old) this.delete(old);
    else this.changedDevices.push(name);
    for (const [key, value] of rowsOf(device)) {
      this.rows.set(key, value);
      this.addedBytes += key.length + value.length;
    }
    return undefined;
  }

  delete(device: Device): void {
    this.changedDevices.push(device.name);
    for (const [key, value] of rowsOf(device)) {
      this.rows.set(key, undefined);
      this.addedBytes -= key.length + value.length;
    }
  }

  putBan(ban: Ban): void {
    this.rows.set(rowKeys.ban(ban), JSON.stringify(ban));
    this.changesBans = true;
  }

  deleteBan(ban: Ban): void {
    this.rows.set(rowKeys.ban(ban), undefined);
    this.changesBans = true;
  }
}

export function isSameDevice(a: Device, b: Device): boolean {
  return encodeDevice(a) === encodeDevice(b);
}

function rowsOf(device: Device): [key: string, value: string][] {
  const { name, certificates = [] } = device;
  return [
    [rowKeys.device(name), encodeDevice(device)],
    ...certificates.map((each): [string, string] => [rowKeys.certificate(each), name]),
  ];
}
