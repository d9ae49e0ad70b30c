// What the embedded server does to its disk, as strace sees it.
import { chmodSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect } from "vitest";
import { scratchFolder, startBroker } from "../cli/command.ts";
import { test } from "../support/fixtures.ts";
import { natsBinary } from "../support/nats-source.ts";

const SENSORS = 100;
const WAKES_EACH = 4;

async function startTraced(flags = {}) {
  const folder = scratchFolder();
  const [wrapper, log] = [join(folder, "traced-nats"), join(folder, "calls")];
  const calls = "write,writev,pwrite64,fsync,fdatasync";
  const tracing = `-D -f --seccomp-bpf -qq -y -s0 -o '${log}' -e signal=none -e trace=${calls}`;
  writeFileSync(
    wrapper,
    `#!/bin/sh\nexec strace ${tracing} '${await natsBinary(process.env.TEST_NATS_VERSION)}' "$@"\n`,
  );
  chmodSync(wrapper, 0o700);
  const broker = await startBroker({ "nats-server": wrapper, ...flags });
  const totals = () => {
    const text = readFileSync(log, "utf8");
    const writes = [...text.matchAll(/write\d*\(\d+<[^>]*\/jetstream\/[^>]*>, ""\.*, (\d+)/g)];
    return {
      syncs: text.match(/sync\(/g)!.length,
      bytes: writes.reduce((sum, [, bytes]) => sum + Number(bytes), 0),
      answers: text.match(/write[v]?\(\d+<(socket|TCP)/g)!.length,
    };
  };
  return { broker, totals };
}

test("an idle broker neither writes nor syncs", async () => {
  const { broker, totals } = await startTraced({ lease: 2 });
  const before = totals();

  // Some dozens of renewals, and several turns of everything else that is periodic.
  await broker.until("many requests", () => totals().answers > before.answers + 200);

  expect(totals()).toMatchObject({ syncs: before.syncs, bytes: before.bytes });
});

test.for([false, true])(
  "a sensor's wake writes under 2 kB (persistent: %s)",
  async (persistent, { connect }) => {
    const { broker, totals } = await startTraced();
    const wake = async (at: number) => {
      const sensor = await connect(broker, { clientId: `sensor-${at % SENSORS}`, persistent });
      await sensor.publish(`sensors/${at % SENSORS}/reading`, "x".repeat(50));
      await sensor.disconnect();
    };
    for (let at = 0; at < SENSORS; at++) await wake(at);
    const before = totals();

    for (let at = 0; at < SENSORS * WAKES_EACH; at++) await wake(at);

    const bytes = (totals().bytes - before.bytes) / (SENSORS * WAKES_EACH);
    expect(bytes).toBeGreaterThan(100);
    expect(bytes).toBeLessThan(2000);
  },
);
