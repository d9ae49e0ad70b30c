// A plain pipelined publisher: url, devices, messages for each. Each device has one under way.
import { jetstream } from "@nats-io/jetstream";
import { connect } from "@nats-io/transport-node";

const [url, devices, count] = process.argv.slice(2);
const connection = await connect({ servers: url });
const client = jetstream(connection);
const payload = Buffer.alloc(64, "x");
await Promise.all(
  Array.from({ length: Number(devices) }, async (_, device) => {
    const subject = `iot.load.dev${device}.telemetry`;
    for (let sent = 0; sent < Number(count); sent++) await client.publish(subject, payload);
  }),
);
await connection.close();
console.log("{}");
