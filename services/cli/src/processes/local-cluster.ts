import { deferred, StartupError } from "@dunlin/runtime";
import { toPortSettings, type Ports } from "../announce.ts";
import type { Context } from "../context.ts";
import { layOut, type Member } from "../settings/layout.ts";
import { openWorkers } from "../workers/parent.ts";
import { runRole, stopInTiers, type Started } from "./role-process.ts";

/** Runs each member as a process of its own, or an edge as its workers. Resolves when all are ready. */
export async function startLocalCluster(
  context: Context,
  lockFd: number | undefined,
): Promise<Ports[]> {
  const { settings, lifecycle } = context;
  // No child is started until every port that this process holds is bound, which may fail.
  const starts: (() => Started)[] = [];
  for (const member of layOut(settings)) {
    const own = { ...context, settings: { ...settings, ...member.ports } };
    const hasWorkers = member.role === "edge" && settings.workers > 1;
    starts.push(
      hasWorkers
        ? await openWorkers("edge", own, lockFd)
        : () => startMember(member, context, lockFd),
    );
  }
  const members = starts.map((start) => start());
  stopInTiers(
    context,
    members.flatMap(({ processes }) => processes),
  );
  return lifecycle.until(Promise.all(members.map(({ ready }) => ready)));
}

function startMember(member: Member, context: Context, lockFd: number | undefined): Started {
  const { role } = member;
  let { ports } = member;
  let wasReady = false;
  const ready = deferred<Ports>();

  const stop = runRole(context, {
    role,
    name: role,
    lockFd,
    settings: () => ({ ...context.settings, ...ports }),
    onLogged(message, fields) {
      if (message !== "ready" || !("adminPort" in fields)) return;
      // Clients must find a restarted child where it was.
      ports = toPortSettings(fields as Ports);
      wasReady = true;
      ready.resolve(fields as Ports);
    },
    onExit: (refusal) =>
      refusal !== undefined && !wasReady ? new StartupError(refusal) : undefined,
  });
  return { processes: [{ role, stop }], ready: ready.promise };
}
