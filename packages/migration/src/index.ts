export { OLD_STREAMS } from "./format-1/names.ts";
export { hasMembers, type OwnServer, resetRoster } from "./gate.ts";
export { awaitsMigration } from "./old-store.ts";
export { Upgrade } from "./upgrade.ts";
export { RestoreMark } from "./restore-mark.ts";
