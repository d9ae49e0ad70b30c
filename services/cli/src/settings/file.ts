import { basename, dirname, resolve } from "node:path";
import {
  faultAt,
  findLine,
  parseDocument,
  readTextFile,
  refuseEmpty,
  withoutTemplates,
  type DocumentNode,
  type TextFile,
} from "@dunlin/access";
import { StartupError } from "@dunlin/runtime";
import { unknownSetting, type GivenSettings } from "./given.ts";
import * as kinds from "./kinds.ts";
import { isSettingName, schema, settingNames, type SettingName } from "./schema.ts";

const fileBytesMax = 2 ** 20;

/** Without one of these a broker allows more, so a template that left it blank must not pass. */
const guards: readonly SettingName[] = [
  "acl-file",
  "policy-dir",
  "tenants-file",
  "password-file",
  "tls-client-crl",
];

const mosquittoLine =
  /^(listener|persistence|connection|protocol|(ca|cert|key)file|[a-z]+(_[a-z]+)+)[ \t]+[^\s:=]/;

const secretKeys = settingNames.filter((name) => kinds.isLiteral(schema[name].kind)).join("|");
const secretLine = new RegExp(`^( *(?:${secretKeys}):[ \\t]+)(\\S.*)$`, "gm");
const quoteBlockOrComment = /^(["']|[|>][+-]?$|#(\s|$))/;

/** Left bare, a secret that starts with "#", "&", "*" or "!" would be read as something else. */
function quoteSecrets({ path, text }: TextFile): TextFile {
  const anchors = new Set(text.match(/(?<=\s&)\S+/g));
  const quote = (line: string, key: string, rest: string, offset: number): string => {
    const value = rest.replace(/[ \t]#.*/, "").trimEnd();
    if (value.startsWith("*") && anchors.has(value.slice(1))) {
      const cause = "a secret is taken as written, so it cannot be an alias; write it out";
      throw faultAt(path, text.slice(0, offset).split("\n").length, cause);
    }
    return quoteBlockOrComment.test(value) ? line : key + JSON.stringify(value);
  };
  return { path, text: text.replace(secretLine, quote) };
}

export function readSettingsFile(path: string): GivenSettings {
  const file = readTextFile(path, fileBytesMax);
  refuseEmpty(
    file,
    'for the defaults, leave out --config, or write a comment such as "# defaults"',
  );
  refuseMosquittoConf(file);
  const root = withoutTemplates(parseDocument(quoteSecrets(file)), isSettingName);
  if (root.text === "") return {};
  if (root.entries === undefined) {
    throw new StartupError(
      `Expected "name: value", such as "port: 1883", on line ${root.line} of ${path}.`,
    );
  }

  const given: GivenSettings = {};
  for (const [key, { line, node }] of root.entries) {
    // Only the name: with a space missing, the value would be a part of the key.
    const name = /^[\w.-]*/.exec(key)![0];
    const origin = `${name} on line ${line} of ${path}`;
    if (!isSettingName(name)) throw unknownSetting(name, `The key ${origin}`, (each) => each);
    if (name !== key) throw new StartupError(`${origin} must be followed by ": ".`);
    if (name === "config") throw new StartupError(`${origin} cannot be set in a file.`);

    const text = textOf(name, node, origin);
    if (text === undefined) continue;
    const isPath = schema[name].kind.traits?.includes("path");
    given[name] = {
      text: isPath ? resolve(dirname(path), kinds.path.type.parse(text)) : text,
      origin,
    };
  }
  return given;
}

/** Undefined if the key counts as not set. */
function textOf(name: SettingName, node: DocumentNode, origin: string): string | undefined {
  const { kind } = schema[name];
  const items = (kind.traits?.includes("list") && node.items) || [node];
  if (items.some((item) => item.text === undefined)) {
    throw new StartupError(`${origin} must be ${kind.expected}.`);
  }
  const text = items.map((item) => item.text).join(",");
  if (text === "" && guards.includes(name)) {
    throw new StartupError(`${origin} has no value: give it one, or remove the line.`);
  }
  if (kinds.isLiteral(kind) && /^[“‘„].*[”’“]$/.test(text)) {
    throw new StartupError(`${origin} is in curly quotation marks: use straight ones.`);
  }
  return text === "" || (!kinds.isLiteral(kind) && /^(~|null)$/.test(text)) ? undefined : text;
}

/** The one that Mosquitto ships is all comments, so there only its name tells. */
function refuseMosquittoConf(file: TextFile): void {
  const isNamedSo = /^mosquitto.*\.conf\b/.test(basename(file.path));
  if (findLine(file, /^["']?[\w-]+["']?:(\s|$)/)) return;
  if (!isNamedSo && !findLine(file, mosquittoLine)) return;
  throw new StartupError(
    `${file.path} is a Mosquitto configuration, and Dunlin's settings are YAML: ` +
      `docs/from-mosquitto.md gives the name of each.`,
  );
}
