import { Scope, type Runtime } from "@dunlin/runtime";
import type { MemberId } from "@dunlin/wire";
import type { Connector } from "../ports.ts";
import { MemberRecords } from "./member-records.ts";

export interface ForgetOptions extends Runtime {
  readonly connect: Connector;
  readonly leaseMs: number;
}

/** For a caller that has seen a member's process end. It tries for a lease, after which peers see to it. */
export async function forgetMember(options: ForgetOptions, id: MemberId): Promise<void> {
  const scope = new Scope(options);
  const deadline = scope.after(options.leaseMs, () => scope.fail(new Error("NATS did not answer")));
  const forget = async (): Promise<void> =>
    new MemberRecords(await options.connect("cli", scope, false)).remove(id);
  try {
    await scope.guard(forget());
  } finally {
    deadline.cancel();
    scope.end();
  }
}
