// A far side with no cluster behind it: the test stands where the connector's inbox would.
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { ConnectorsFile, openFarSide } from "@dunlin/connector";
import { deferred, systemClock, systemRuntime } from "@dunlin/runtime";
import { createLogger } from "@dunlin/telemetry";
import { expect } from "vitest";
import type { Arrival, Envelope } from "../../services/connector/src/kinds/kind.ts";
import { test as base } from "../support/fixtures.ts";
import { until } from "../support/until.ts";

const quiet = createLogger({ level: "fatal", format: "json" });
let lastId = 0;

export const envelope = (
  topic: string,
  payload: string | Buffer,
  fields: Partial<Envelope> = {},
): Envelope => ({
  id: `m${++lastId}`,
  tenant: "default",
  topic,
  clientId: "device",
  user: undefined,
  timeMs: Date.now(),
  qos: 1,
  retain: false,
  payload: Buffer.from(payload),
  properties: {},
  traceparent: undefined,
  ...fields,
});

export const kindsOf = (outcomes: readonly { kind: string }[]) => outcomes.map(({ kind }) => kind);

/** Writes files into a folder of their own, and gives the path of the first. */
export function writeFiles(defer: (cleanUp: () => unknown) => void, files: Record<string, string>) {
  const folder = mkdtempSync(join(tmpdir(), "dunlin-connectors-"));
  defer(() => rmSync(folder, { recursive: true }));
  for (const [name, text] of Object.entries(files)) writeFileSync(join(folder, name), text);
  return join(folder, Object.keys(files)[0]!);
}

function open(path: string, errors: unknown[]) {
  const log = quiet.child({});
  log.error = (facts: unknown) => void errors.push(facts);
  const stuck = deferred();
  const near = {
    arrivals: [] as Arrival[],
    discarded: [] as string[],
    /** While this is set, no publish resolves. */
    isStuck: false,
    /** Shortens the far side's longer timers. */
    timerMsMax: Infinity,
    unstick() {
      near.isStuck = false;
      stuck.resolve();
    },
    texts: () => near.arrivals.map(({ payload }) => payload.toString()),
  };
  const far = openFarSide(new ConnectorsFile(path).load()[0]!, {
    ...systemRuntime(log),
    clock: {
      ...systemClock,
      after: (ms, callback) => systemClock.after(Math.min(ms, near.timerMsMax), callback),
    },
    publish(arrival) {
      near.arrivals.push(arrival);
      return near.isStuck ? stuck.promise : Promise.resolve();
    },
    discard: (reason) => void near.discarded.push(reason),
  });
  return Object.assign(near, {
    far,
    reaches: (state: string) =>
      until(`the state ${state}`, () => far.status.state === state).catch((cause) => {
        throw new Error(JSON.stringify(far.status.lastError), { cause });
      }),
    receives: (text: string) => until(`${text} to come in`, () => near.texts().includes(text)),
    /** Sends as a connector does, until each is taken or refused. */
    async deliver(envelopes: readonly Envelope[]) {
      const outcomes = new Map<Envelope, string>();
      let left = envelopes;
      await until("the far side to take all", async () => {
        far.resume();
        for (const [at, { kind }] of (await far.send(left)).entries())
          outcomes.set(left[at]!, kind);
        left = left.filter((each) => outcomes.get(each) === "retry");
        return left.length === 0;
      });
      return [...outcomes.values()];
    },
  });
}

export const test = base.extend<{
  /** From one connector's keys, and the files that they name. */
  openFar: (keys: object, files?: Record<string, string>) => ReturnType<typeof open>;
}>({
  openFar: ({ defer, ns }, use) =>
    use((keys, files) => {
      const errors: unknown[] = [];
      const text = JSON.stringify({ [ns]: keys });
      const opened = open(writeFiles(defer, { "connectors.yaml": text, ...files }), errors);
      defer(async () => {
        await opened.far.close();
        expect(errors).toEqual([]);
      });
      return opened;
    }),
});
