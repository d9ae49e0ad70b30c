/** How a process reaches NATS. */
export interface NatsOptions {
  readonly natsUrls: readonly string[];
  readonly natsToken: string | undefined;
  readonly natsUser?: { readonly name: string; readonly password: string };
  /** The contents of a .creds file. Asked for at each connection, so that it can be replaced. */
  readonly natsCreds?: () => string;
  /** PEM texts. With this, or a tls:// URL, a server that offers no TLS is refused. */
  readonly natsTls?: () => {
    readonly ca?: string[];
    readonly cert?: string;
    readonly key?: string;
  };
  /** The JetStream domain of the store. Unset: that of the server which we connect to. */
  readonly natsDomain?: string | undefined;
  /** Copies of each stream. Unset: three on a NATS cluster, one on a single server. */
  readonly storeReplicas: number | undefined;
  /** For a new store. Unset: twelve if its streams have replicas, else one. */
  readonly storePartitions?: number | undefined;
}

export function serverUrls({ natsUrls }: NatsOptions): URL[] {
  return natsUrls.map((url) => new URL(url.includes("://") ? url : `nats://${url}`));
}
