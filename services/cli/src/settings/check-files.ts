import { checkCertificateDates, ConfiguredAccess, ServerTlsFiles } from "@dunlin/access";
import type { Logger } from "@dunlin/telemetry";
import type { Settings } from "./schema.ts";
import { accessOptions, natsCredentials, tlsOptions } from "./security-options.ts";

/** Reads every file that an edge would, and throws what it would. Asks nothing of the network. */
export function checkFiles(settings: Settings, log: Logger): void {
  natsCredentials(settings);
  if (settings["nats-cert"] !== undefined) checkCertificateDates(settings["nats-cert"]);
  const tls = tlsOptions(settings);
  if (tls !== undefined) new ServerTlsFiles(tls, log).load();
  new ConfiguredAccess(accessOptions(settings, log)).close();
}
