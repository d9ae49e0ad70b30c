import { HttpError } from "../../http-error.ts";

/** One tenant's operators cannot take more, so that they cannot keep all others out. */
const TENANT_SHARE = 1 / 4;

/** Bounds how many of something an edge does at once. */
export class Slots {
  private count = 0;
  private readonly countsByTenant = new Map<string, number>();

  /** `describe` words a count, as in "serving 16 live streams". */
  constructor(
    private readonly countMax: number,
    private readonly describe: (count: number) => string,
  ) {}

  /** Returns the way to give it back. */
  take(tenant: string | undefined): () => void {
    const { count, countMax, describe } = this;
    if (count >= countMax) throw new HttpError("busy", `This edge is already ${describe(count)}.`);
    const ofTenant = tenant === undefined ? 0 : (this.countsByTenant.get(tenant) ?? 0);
    if (ofTenant >= countMax * TENANT_SHARE)
      throw new HttpError("busy", `This edge is already ${describe(ofTenant)} for ${tenant}.`);
    this.add(tenant, 1);
    return () => this.add(tenant, -1);
  }

  private add(tenant: string | undefined, change: number): void {
    this.count += change;
    if (tenant === undefined) return;
    const count = (this.countsByTenant.get(tenant) ?? 0) + change;
    if (count === 0) this.countsByTenant.delete(tenant);
    else this.countsByTenant.set(tenant, count);
  }
}
