import { Scope, StartupError } from "@dunlin/runtime";
import { StoreRefusal, type OptionalLog } from "@dunlin/store";
import { streams, type StreamName } from "@dunlin/wire";
import { JetStream } from "./jetstream.ts";
import { ensure, findStream } from "./provision.ts";
import { NatsStream } from "./stream.ts";

const CREATE_TIMEOUT_MS = 3000;

/** A stream that exists only once it is needed, so that a cluster with no use for it has none. */
export function optionalLog(jetStream: JetStream, names: StreamName): OptionalLog {
  return {
    log: new NatsStream(jetStream, names),
    bytes: async () =>
      (await jetStream.request(names.name, () => findStream(jetStream, names.name)))?.state.bytes,
    create: () => create(jetStream, names),
  };
}

/** In a scope of its own, since an account that allows no more streams must not end the process. */
async function create(jetStream: JetStream, names: StreamName): Promise<void> {
  const { name } = streams.retained;
  const { config } = await jetStream.request(name, () => jetStream.streamInfo(name));
  const scope = new Scope(jetStream.scope);
  try {
    const own = new JetStream(jetStream.nats, scope, CREATE_TIMEOUT_MS);
    await jetStream.scope.race(scope.guard(ensure(own, names, config.num_replicas)));
  } catch (cause) {
    throw cause instanceof StartupError ? new StoreRefusal(cause.message, { cause }) : cause;
  } finally {
    scope.end();
  }
}
