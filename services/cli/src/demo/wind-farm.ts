// The demo's cast. Each is here to give the console something of its own to show.
import type { Simulation } from "./simulation.ts";
import { FIRST_REFUSALS } from "./webhooks.ts";

export const TURBINES = ["north", "south"].flatMap((field, fieldIndex) =>
  [1, 2, 3, 4].map((place) => ({ field, name: `turbine-${4 * fieldIndex + place}` })),
);
export const RETIRED_TURBINE = { field: "south", name: "turbine-9" };
export const BANNED_CLIENT = "scanner";

const PERSISTENT = { clean: false, properties: { sessionExpiryInterval: 3600 } };
const PAGER_PACKET_BYTES_MAX = 256;
const JOB_MS = 700;
const LOGBOOK_BATCHES = 20;
const LOGBOOK_BATCH_PAGES = 100;
const LOGBOOK_PAGE_BYTES = 2048;

type Passwords = ReadonlyMap<string, string>;

/** Resolves once everyone is connected and subscribed. */
export async function startWindFarm(simulation: Simulation, passwords: Passwords): Promise<void> {
  await Promise.all([
    leaveBacklogs(simulation),
    getRefused(simulation, passwords),
    startControlRoom(simulation),
    startPager(simulation),
    startArchive(simulation),
    ...["analyst-1", "analyst-2", "analyst-3"].map((name) => startAnalyst(simulation, name)),
  ]);
  await Promise.all(
    TURBINES.map((turbine, index) => startTurbine(simulation, turbine, index, passwords)),
  );
}

/** A session that never comes back for a large upload, and alarms that a connector sets aside. */
async function leaveBacklogs(simulation: Simulation): Promise<void> {
  const properties = { sessionExpiryInterval: 7 * 86_400 };
  const laptop = await simulation.connect("old-laptop", { ...PERSISTENT, properties });
  await laptop.subscribeAsync("logbook/#", { qos: 1 });
  await laptop.endAsync();

  const inspector = await simulation.connect("inspector");
  for (const { field, name } of TURBINES.slice(0, FIRST_REFUSALS)) {
    const alarm = { fault: "a blade is cracked", readings: readingsOf(100) };
    await inspector.publishAsync(`farm/${field}/${name}/alarm`, JSON.stringify(alarm), { qos: 1 });
  }
  const page = "All is well. ".repeat(LOGBOOK_PAGE_BYTES).slice(0, LOGBOOK_PAGE_BYTES);
  for (let batch = 1; batch <= LOGBOOK_BATCHES; batch++) {
    const send = (): Promise<unknown> =>
      inspector.publishAsync(`logbook/${batch}`, page, { qos: 1 });
    await Promise.all(Array.from({ length: LOGBOOK_BATCH_PAGES }, send));
  }
  await inspector.endAsync();
}

async function getRefused(simulation: Simulation, passwords: Passwords): Promise<void> {
  const { name } = RETIRED_TURBINE;
  await Promise.all([
    simulation.knock(BANNED_CLIENT),
    simulation.knock(name, { username: name, password: passwords.get(name) }),
    simulation.knock("service-tablet", { username: "technician", password: "a guess" }),
  ]);
}

function readingsOf(count: number): number[] {
  return Array.from({ length: count }, (_, at) => 70 + (at % 19));
}

async function startControlRoom(simulation: Simulation): Promise<void> {
  const client = await simulation.connect("control-room", { protocolVersion: 4 });
  await client.subscribeAsync("farm/#", { qos: 1 });
}

/** It takes only small packets, so a long alarm is dropped on the way to it. */
async function startPager(simulation: Simulation): Promise<void> {
  const properties = { maximumPacketSize: PAGER_PACKET_BYTES_MAX };
  const client = await simulation.connect("pager", { properties });
  await client.subscribeAsync("farm/+/+/alarm", { qos: 1 });
}

/** A persistent session that is often away, while its inbox fills. */
async function startArchive(simulation: Simulation): Promise<void> {
  const client = await simulation.connect("archive", { ...PERSISTENT, reconnectPeriod: 10_000 });
  await client.subscribeAsync(["farm/+/+/alarm", "farm/+/+/status"], { qos: 1 });
  simulation.every(30_000, client, () => client.stream.destroy());
}

/** A member of a share group that works on one message at a time, so bursts make a backlog. */
async function startAnalyst(simulation: Simulation, name: string): Promise<void> {
  const properties = { ...PERSISTENT.properties, receiveMaximum: 1 };
  const client = await simulation.connect(name, { ...PERSISTENT, properties });
  client.handleMessage = (_, acknowledge) => void setTimeout(acknowledge, JOB_MS).unref();
  await client.subscribeAsync("$share/analysts/farm/+/+/vibration", { qos: 1 });
}

async function startTurbine(
  simulation: Simulation,
  { field, name }: (typeof TURBINES)[number],
  index: number,
  passwords: Passwords,
): Promise<void> {
  const root = `farm/${field}/${name}`;
  const kept = { qos: 1, retain: true } as const;
  const will = { topic: `${root}/status`, payload: Buffer.from("offline"), ...kept };
  const login = { username: name, password: passwords.get(name) };
  const client = await simulation.connect(name, { ...login, will, reconnectPeriod: 6000 });
  const report = (leaf: string, value: object, options: { qos: 0 | 1; retain?: boolean }): void =>
    void client.publish(`${root}/${leaf}`, JSON.stringify(value), options);

  client.on("connect", () => client.publish(will.topic, "online", kept));
  await client.publishAsync(will.topic, "online", kept);

  simulation.every(1000 + 37 * index, client, (count) => {
    const windSpeed = 9 + 3 * Math.sin(count / 15 + index) + Math.random();
    const reading = { kW: Math.round(1.5 * windSpeed ** 3), wind: Number(windSpeed.toFixed(1)) };
    report("power", reading, { qos: 0, retain: true });
  });
  simulation.every(6000, client, () => {
    for (const part of ["gearbox", "bearing"]) {
      report(
        "vibration",
        { part, mmPerSecond: Number((4 * Math.random()).toFixed(2)) },
        { qos: 1 },
      );
    }
  });
  if (index === 1) {
    simulation.every(3000, client, (count) => {
      // Every third alarm brings its readings, and is then too large for the pager.
      const readings = readingsOf(count % 3 === 2 ? 100 : 0);
      report("alarm", { fault: "gearbox oil is hot", readings }, { qos: 1 });
    });
  }
  // This one has a bad radio link, so the broker publishes its will.
  if (index === 6) simulation.every(15_000, client, () => client.stream.destroy());
}
