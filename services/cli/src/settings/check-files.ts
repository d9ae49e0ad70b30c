import { checkCertificateDates, ConfiguredAccess, ServerTlsFiles } from "@dunlin/access";
import { ConnectorsFile } from "@dunlin/connector";
import type { Logger } from "@dunlin/telemetry";
import { adminTlsFiles } from "../admin/tls.ts";
import type { Settings } from "./schema.ts";
import { accessOptions, natsCredentials, readOperators, tlsOptions } from "./security-options.ts";

/** Reads every file that an edge or a connector process would, and throws what it would. Asks nothing of the network. */
export function checkFiles(settings: Settings, log: Logger): void {
  natsCredentials(settings);
  if (settings["nats-cert"] !== undefined) checkCertificateDates(settings["nats-cert"]);
  const tls = tlsOptions(settings);
  if (tls !== undefined) new ServerTlsFiles(tls, log).load();
  new ConfiguredAccess(accessOptions(settings, log)).close();
  adminTlsFiles(settings)?.load();
  for (const each of readOperators(settings, log).reloadables) each.close();
  const connectors = settings["connectors-file"];
  if (connectors !== undefined) new ConnectorsFile(connectors).load();
}
