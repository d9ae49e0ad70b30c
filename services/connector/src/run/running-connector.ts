import type { views } from "@dunlin/admin";
import type { Member, PartitionLinks } from "@dunlin/cluster";
import { Scope } from "@dunlin/runtime";
import { ALL_TENANTS } from "@dunlin/wire";
import type { ConnectorConfig } from "../config/connector.ts";
import type { FarSide, NearSide } from "../kinds/kind.ts";
import { Inbound } from "./inbound.ts";
import { Outbound } from "./outbound.ts";
import type { Tally } from "./tally.ts";

/** How long a stopping connector waits for what is under way, which would otherwise be sent twice. */
const SETTLE_MS_MAX = 5000;
const SETTLE_POLL_MS = 10;

export interface RunningDeps {
  readonly member: Pick<Member, "scope" | "membership" | "mesh" | "spans">;
  readonly partitions: Pick<PartitionLinks, "of">;
  readonly openFarSide: (config: ConnectorConfig, near: NearSide) => FarSide;
}

/** One connector under one configuration, while this process has its claim. */
export class RunningConnector {
  private readonly scope: Scope;
  private readonly far: FarSide;
  private readonly inbound: Inbound;
  private readonly outbound: Outbound;

  constructor(
    { member, partitions, openFarSide }: RunningDeps,
    readonly config: ConnectorConfig,
    readonly inbox: number,
    private readonly tally: Tally,
  ) {
    const { name, tenant } = config;
    const { clock, random } = member.scope;
    const log = member.scope.log.child({ connector: name });
    const scope = (this.scope = new Scope({ clock, random, log }));
    this.inbound = new Inbound({
      scope,
      mesh: member.mesh,
      tally,
      connector: name,
      servesAllTenants: tenant === ALL_TENANTS,
    });
    this.far = openFarSide(config, {
      clock,
      random,
      log,
      publish: (arrival) => this.inbound.publish(arrival),
      discard: (reason) => tally.note("discarded", { reason }),
    });
    this.outbound = new Outbound({
      scope,
      lease: member.membership,
      partitions,
      spans: member.spans,
      far: this.far,
      tally,
      connector: { name, tenant, inbox },
    });
  }

  describe(): views.ConnectorRun {
    const { state, lastError } = this.far.status;
    return { state, lastError, counts: this.tally.counts };
  }

  async stop(): Promise<void> {
    const { scope, inbound, outbound } = this;
    inbound.stop();
    outbound.stop();
    await scope.waitWhile(() => inbound.isBusy || outbound.isBusy, SETTLE_MS_MAX, SETTLE_POLL_MS);
    await this.abort();
  }

  /** What is under way stays in the inbox, or unacknowledged on the far side. */
  abort(): Promise<void> {
    this.scope.end();
    return this.far.close();
  }
}
