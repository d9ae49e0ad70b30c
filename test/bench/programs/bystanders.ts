// A persistent pair, and a client that keeps connecting. They have a process of their own, so that
// their waits are the broker's and not a busy client's.
import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { Pair } from "../../overload/pair.ts";
import { Client } from "../../support/client.ts";

const edge = { port: Number(process.argv[2]) };
let [isStopping, longestConnectMs] = [false, 0];

async function connectOnce(): Promise<void> {
  const startedAtMs = performance.now();
  const client = await Client.open(edge, { clientId: "visitor", persistent: true });
  await client.connect();
  longestConnectMs = Math.max(longestConnectMs, performance.now() - startedAtMs);
  await client.disconnect();
}

const pair = await Pair.start(edge, edge, { persistent: true });
// Until its code is compiled, the first of anything is slow on an idle broker too.
for (let count = 0; count < 50; count++) await connectOnce();
void once(process, "SIGTERM").then(() => (isStopping = true));
pair.longestPauseMs = longestConnectMs = 0;
console.log("ready");
for (; !isStopping; await sleep(20)) await connectOnce();
await pair.stop();
console.log(
  JSON.stringify({
    "pair's longest wait ms": pair.longestPauseMs,
    "CONNECT's longest wait ms": longestConnectMs,
  }),
);
