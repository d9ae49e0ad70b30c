import { credsAuthenticator, type ConnectionOptions } from "@nats-io/transport-node";
import { natsIdentityCheck } from "@dunlin/runtime";
import type { NatsOptions } from "./options.ts";

type Credentials = Pick<ConnectionOptions, "user" | "pass" | "token" | "authenticator">;

export function credentials(urls: readonly URL[], options: NatsOptions): Credentials {
  const { natsCreds, natsUser, natsToken } = options;
  if (natsCreds) return { authenticator: credsAuthenticator(() => Buffer.from(natsCreds())) };
  if (natsUser) return { user: natsUser.name, pass: natsUser.password };
  const url = urls.find((each) => each.username !== "");
  if (url === undefined) return { token: natsToken };
  const user = decodeURIComponent(url.username);
  return url.password === "" ? { token: user } : { user, pass: decodeURIComponent(url.password) };
}

/** Unset if TLS is not demanded. The client then still uses it with a server that offers it. */
export function tlsOptions(urls: readonly URL[], { natsTls }: NatsOptions): object | undefined {
  if (natsTls === undefined && !urls.some((url) => url.protocol === "tls:")) return undefined;
  // Getters, because the client reads these again for each reconnect.
  return {
    get ca() {
      return natsTls?.().ca;
    },
    get cert() {
      return natsTls?.().cert;
    },
    get key() {
      return natsTls?.().key;
    },
    checkServerIdentity: natsIdentityCheck(urls),
  };
}
