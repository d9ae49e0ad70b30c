import mqttPacket from "mqtt-packet";
import type { World } from "../faults/client.ts";
import type { Intrusion } from "../faults/history.ts";
import type { Random } from "../faults/random.ts";

const PATIENCE_MS = 4000;
const CONNACK_CODE_AT = 3;

/** Has another user ask for a client's session, to resume it or to wipe it (P12). */
export function intrude(world: World, random: Random, client: string): void {
  const edge = random.pick(world.edges());
  const intrusion: Intrusion = { client, edge: edge.name, openedAtMs: world.now() };
  world.history.intrusions.push(intrusion);
  const socket = edge.connect();
  let answer = Buffer.alloc(0);
  socket.on("data", (chunk: Buffer) => {
    answer = Buffer.concat([answer, chunk]);
    if (answer[CONNACK_CODE_AT] === 0) intrusion.acceptedAtMs ??= world.now();
  });
  const clean = random.pick([true, false]);
  socket.write(
    mqttPacket.generate({ cmd: "connect", clientId: client, username: "intruder", clean }),
  );
  world.timers.after(PATIENCE_MS, () => socket.destroy());
}
