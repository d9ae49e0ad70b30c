import { expect, test } from "vitest";
import { checkRequest } from "./calls.ts";

const lookUp = (tenants: unknown, names: unknown) => ({
  epoch: 1,
  topics: { tenants, names },
  traces: [],
});
const change = (...change: unknown[]) => ({ epoch: 1, changes: [change] });

test.for([
  ["lookUp", lookUp(["t"], ["a/b"])],
  ["lookUp", { ...lookUp([], []), addedByANewerRelease: true }],
  ["changeRoutes", change(["t", "a/#", null], true)],
  ["changeRoutes", change(["t", "a/#", "group"], false)],
  ["listRetained", { partition: 0, query: { tenant: "t", filter: "#", limit: 1 } }],
  ["measureInbox", { partition: 11, query: 7 }],
  ["edgeStatus", null],
] as const)("%s takes %j", ([name, request]) => {
  expect(() => checkRequest(name, request)).not.toThrow();
});

test.for([
  ["lookUp", null, "request: "],
  ["lookUp", { ...lookUp([], []), epoch: "1" }, "request.epoch: "],
  ["lookUp", lookUp(["t"], [7]), "request.topics.names: expected a list of strings"],
  ["lookUp", lookUp(null, ["a"]), "request.topics.tenants: expected a list of strings"],
  ["lookUp", lookUp(["t"], ["a", "b"]), "request.topics: expected a tenant for each name"],
  ["changeRoutes", change(["t", "a/#"], true), "request.changes: expected a list of"],
  ["changeRoutes", change(["t", "a/#", null], 1), "request.changes: expected a list of"],
  ["readGroup", { query: "key" }, "request.partition: "],
  ["measureInbox", { partition: 0, query: "i" }, "request.query: "],
  ["invalidate", ["ab"], "request: expected a list of [tenant, filter]"],
  ["releaseSession", { claim: 1, cause: "whim" }, "request.cause: "],
  ["addMember", { group: "g", member: { clientId: "c" } }, "request.member.identity: "],
] as const)("%s refuses %j", ([name, request, message]) => {
  expect(() => checkRequest(name, request)).toThrow(message);
});
