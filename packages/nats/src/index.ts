export type { Dial, DialOptions, NatsClient, NatsHeaders, NatsMessage } from "./client.ts";
export { natsConnector } from "./connector.ts";
export { type NatsOptions } from "./options.ts";
export type { Snapshots } from "./snapshot.ts";
export { StoreAccess } from "./store-access.ts";
export { isNatsNewEnough, NATS_VERSION_MIN } from "./version.ts";
