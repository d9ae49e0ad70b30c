import {
  faultAt,
  parseDocument,
  readTextFile,
  refuseEmpty,
  type Source,
  withoutTemplates,
} from "@dunlin/access";
import { StartupError } from "@dunlin/runtime";
import type { ConnectorConfig, ConnectorRoutes } from "./connector.ts";
import { Fields, type Reading } from "./fields.ts";
import { readConnector } from "./read-connector.ts";
import { NAME } from "./shapes.ts";

const SETTING = "connectors-file";
const FILE_BYTES_MAX = 2 ** 20;
const CONNECTORS_MAX = 256;
const FAULTS_SHOWN_MAX = 50;
const NONE_ADVICE = 'for no connectors, write "{}"';

/** The connectors file, with the secrets and certificates that it names. */
export class ConnectorsFile implements Source<ConnectorConfig[]> {
  readonly setting = SETTING;
  #namedPaths: readonly string[] | undefined;

  constructor(private readonly path: string) {}

  paths(): string[] {
    // The first call comes before the first load, and would otherwise be followed by a reload.
    if (this.#namedPaths === undefined) {
      try {
        this.load();
      } catch {
        // The caller's own load says why.
      }
    }
    return [...new Set([this.path, ...(this.#namedPaths ?? [])])];
  }

  /** Throws one StartupError, with a line for each fault. */
  load(): ConnectorConfig[] {
    const namedPaths: string[] = (this.#namedPaths = []);
    return readConnectors({ path: this.path, opensFiles: true, namedPaths, faults: [] });
  }
}

/** The same file as an edge reads it, with no other. */
export class ConnectorRoutesFile implements Source<ConnectorRoutes[]> {
  readonly setting = SETTING;

  constructor(private readonly path: string) {}

  paths(): string[] {
    return [this.path];
  }

  load(): ConnectorRoutes[] {
    return readConnectors({ path: this.path, opensFiles: false, namedPaths: [], faults: [] }).map(
      ({ name, type, address, tenant, out, in: inwards }) => ({
        name,
        type,
        address,
        tenant,
        out,
        in: inwards,
      }),
    );
  }
}

function readConnectors(reading: Reading): ConnectorConfig[] {
  const { path, faults } = reading;
  const file = readTextFile(path, FILE_BYTES_MAX);
  // A failed export must not remove every connector, and their backlogs with them.
  refuseEmpty(file, NONE_ADVICE);
  const root = withoutTemplates(parseDocument(file), (key) => !/^(x-|[._])/.test(key));
  if (root.entries === undefined) {
    const advice = `write a name such as "backend:", with its keys indented below; ${NONE_ADVICE}`;
    throw faultAt(path, root.line, `there is no connector here; ${advice}`);
  }
  if (root.entries.size > CONNECTORS_MAX) {
    throw faultAt(path, 1, `there are more than ${CONNECTORS_MAX} connectors`);
  }

  const configs: ConnectorConfig[] = [];
  for (const [name, { line, node }] of root.entries) {
    if (NAME.parse(name) === undefined) {
      faults.push({ line, cause: `a connector's name must be ${NAME.expected}` });
    } else if (node.entries === undefined) {
      const cause = `"${name}" is taken as a connector's name, so its keys must be indented below it`;
      faults.push({ line, cause });
    } else {
      const fields = new Fields(reading, name, line, node.entries);
      const config = readConnector(fields);
      if (config === undefined) continue;
      const twin = configs.find((other) => shareASession(config, other));
      if (twin) fields.fault("client-id", `is that of "${twin.name}" too, on the same broker`);
      configs.push(config);
    }
  }
  if (faults.length > 0) throw allFaults(reading);
  return configs;
}

function shareASession(a: ConnectorConfig, b: ConnectorConfig): boolean {
  if (a.type !== "mqtt" || b.type !== "mqtt") return false;
  return a.address === b.address && a.clientId === b.clientId && a.username === b.username;
}

function allFaults({ path, faults }: Reading): StartupError {
  const lines = faults
    .toSorted((a, b) => a.line - b.line)
    .slice(0, FAULTS_SHOWN_MAX)
    .map(({ line, cause }) => faultAt(path, line, cause).message);
  if (faults.length > lines.length) lines.push(`There are ${faults.length - lines.length} more.`);
  return new StartupError(lines.join("\n"));
}
