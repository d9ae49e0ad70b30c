// The client that `dunlin access check` asks about.
import { isIP } from "node:net";
import type { Command } from "commander";
import {
  type ConfiguredAccess,
  type Identity,
  CERTIFICATE,
  readAll,
  type Thing,
} from "@dunlin/access";
import { StartupError } from "@dunlin/runtime";

export interface Asker {
  readonly user?: string;
  readonly clientId?: string;
  readonly commonName?: string;
  readonly tenant?: string;
  readonly policy?: string[];
  readonly cert?: string;
  readonly device?: string;
  readonly type?: string;
  readonly attribute?: string[];
  readonly address?: string;
  readonly domain?: string;
  readonly tls?: boolean;
  readonly persistent?: boolean;
  readonly willTopic?: string;
}

export function addAskerOptions(command: Command): void {
  command
    .option("--user <name>", "the authenticated user (default: anonymous)")
    .option("--client-id <id>", "the client id (default: none, as over HTTP)")
    .option("--common-name <name>", "the common name of the client's certificate")
    .option("--tenant <name>", "the tenant that a token, the hook or the registry gives")
    .option("--policy <name>", "a policy that one of those gives; may be repeated", append)
    .optionsGroup("What a policy's variables and conditions read:")
    .option("--cert <file>", "the client's certificate")
    .option("--device <name>", "ask as a registered device of this name; the registry is not read")
    .option("--type <name>", "that device's type")
    .option("--attribute <key=value>", "one of that device's attributes; may be repeated", append)
    .option("--address <address>", "the client's IP address")
    .option("--domain <name>", "the server name that it asks for")
    .option("--tls", "it connects over TLS, as --cert and --domain imply")
    .option("--persistent", "it asks for a persistent session")
    .option("--will-topic <topic>", "the topic of its will")
    .optionsGroup("Options:");
}

function append(value: string, earlier: string[] = []): string[] {
  return [...earlier, value];
}

export function identityOf(access: ConfiguredAccess, asker: Asker): Identity {
  const { cert, address, domain, willTopic, tenant, policy: policies } = asker;
  if (address !== undefined && isIP(address) === 0) {
    throw new StartupError(`${JSON.stringify(address)} is not an IP address.`);
  }
  const certificate = cert === undefined ? undefined : readAll(cert, CERTIFICATE)[0];
  const named: unknown = certificate?.toLegacyObject().subject?.CN;
  const commonName = asker.commonName ?? (typeof named === "string" ? named : undefined);
  const username = asker.user ?? asker.device ?? commonName;
  const isSecure = asker.tls ?? (cert ?? domain ?? commonName) !== undefined;
  const isPersistent = asker.persistent;
  return access.identityOf(
    { username, commonName, tenant, policies, thing: thingOf(asker) },
    { clientId: "", certificate, address, domain, isSecure, isPersistent, willTopic },
  );
}

function thingOf({ device: name, type, attribute }: Asker): Thing | undefined {
  if (name === undefined && (type ?? attribute) !== undefined) {
    throw new StartupError("Only a registered device has a type and attributes: add --device.");
  }
  const pairs = (attribute ?? []).map((text) => {
    const [, key, value] = /^([^=]+)=(.*)$/s.exec(text) ?? [];
    if (key === undefined) throw new StartupError(`Write ${JSON.stringify(text)} as KEY=VALUE.`);
    return [key, value!] as const;
  });
  return name === undefined ? undefined : { name, type, attributes: Object.fromEntries(pairs) };
}
