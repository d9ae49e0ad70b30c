import type { Identity, Thing } from "../access.ts";
import type { Device } from "./device.ts";

const READS_AT_ONCE = 256;

/** The registry in the store, as an edge reads it. */
export interface DeviceSource {
  device(name: string): Promise<Device | undefined>;
  holderOf(fingerprint: string): Promise<string | undefined>;
  /** For a client that is waiting: rejects with an AccessRefusal if the store is away or slow. */
  promptly<T>(read: () => Promise<T>): Promise<T>;
}

/** A device as it is now. It is kept up to date for as long as a connection or a route refers to it. */
export class Followed {
  /** Unset if there is no such device. */
  device: Device | undefined;
  isRead = false;
  /** The latest read. An earlier one that ends after it is ignored. */
  reading!: Promise<void>;

  constructor(readonly name: string) {}
}

/**
 * The devices in use on this edge. An identity holds its device's rights as they were at CONNECT, and
 * is stored with the session, so whoever judges by one first has it `follow` the registry.
 */
export class Devices {
  #source: DeviceSource | undefined;
  readonly #byName = new Map<string, WeakRef<Followed>>();
  readonly #byThing = new WeakMap<Thing, Followed>();
  readonly #forgetter = new FinalizationRegistry((name: string) => {
    if (this.#byName.get(name)?.deref() === undefined) this.#byName.delete(name);
  });

  /** Unset until the edge has joined the cluster. */
  get source(): DeviceSource | undefined {
    return this.#source;
  }

  /** Call each time the edge joins the cluster, since it may have missed changes. */
  attach(source: DeviceSource): void {
    this.#source = source;
    this.#byName.clear();
  }

  async find(name: string): Promise<Followed> {
    const followed = this.#followed(name);
    await followed.reading;
    return followed;
  }

  /** The thing for a new identity, which then follows its device. */
  thingOf(followed: Followed): Thing {
    const thing = toThing(followed.device!);
    this.#byThing.set(thing, followed);
    return thing;
  }

  /** Undefined if there is nothing to wait for. A device that cannot be read has no rights. */
  follow({ thing }: Identity): Promise<void> | undefined {
    if (thing === undefined) return undefined;
    const followed = this.#followed(thing.name);
    this.#byThing.set(thing, followed);
    return followed.isRead ? undefined : followed.reading.catch(() => {});
  }

  /** Its device, if that is known to be in the registry. */
  deviceOf({ thing }: Identity): Device | undefined {
    return thing && this.#byThing.get(thing)?.device;
  }

  /** The identity with its device's rights as they are now, or why it has none. */
  current(identity: Identity): Identity | string {
    const followed = identity.thing && this.#byThing.get(identity.thing);
    if (!followed?.isRead) return identity;
    const problem = standingProblem(followed.device, identity.tenant);
    if (problem !== undefined) return problem;
    return { ...identity, policies: followed.device!.policies, thing: toThing(followed.device!) };
  }

  /** Reads again those in use among `names`, or all in use. Resolves with the names of the changed. */
  async reload(names: Iterable<string> = this.#byName.keys()): Promise<Set<string>> {
    const due = [...names].sort().flatMap((name) => this.#byName.get(name)?.deref() ?? []);
    const changed = new Set<string>();
    const reload = async (followed: Followed): Promise<void> => {
      const before = JSON.stringify(followed.device);
      await this.#read(followed).catch(() => {});
      if (JSON.stringify(followed.device) !== before) changed.add(followed.name);
    };
    for (let at = 0; at < due.length; at += READS_AT_ONCE)
      await Promise.all(due.slice(at, at + READS_AT_ONCE).map(reload));
    return changed;
  }

  #followed(name: string): Followed {
    let followed = this.#byName.get(name)?.deref();
    if (followed !== undefined) return followed;
    this.#byName.set(name, new WeakRef((followed = new Followed(name))));
    this.#forgetter.register(followed, name);
    void this.#read(followed);
    return followed;
  }

  #read(followed: Followed): Promise<void> {
    const settle = (device: Device | undefined): Promise<void> | undefined => {
      if (followed.reading !== reading) return followed.reading;
      [followed.device, followed.isRead] = [device, true];
      return undefined;
    };
    const fail = (error: unknown): Promise<void> => {
      const later = settle(undefined);
      if (later !== undefined) return later;
      // So that the next client has it read again.
      if (this.#byName.get(followed.name)?.deref() === followed) this.#byName.delete(followed.name);
      throw error;
    };
    const reading: Promise<void> = this.#source!.device(followed.name).then(settle, fail);
    return (followed.reading = reading);
  }
}

/** Why a device may do nothing in a tenant, if it may not. */
export function standingProblem(device: Device | undefined, tenant: string): string | undefined {
  if (device?.tenant !== tenant) return "the device is no longer in the registry";
  return device.isEnabled === false ? "the device is disabled" : undefined;
}

function toThing({ name, type, attributes }: Device): Thing {
  return { name, type, attributes };
}
