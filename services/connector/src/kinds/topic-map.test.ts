import { expect, test } from "vitest";
import { TopicMap } from "./topic-map.ts";

const mapOf = (config: object) =>
  new TopicMap({ tenant: "acme", prefix: "", stripPrefix: "", in: ["site/#"], ...config });

test.for([
  [{}, "site/a", "site/a", "site/#"],
  [{ prefix: "far/x" }, "site/a", "far/x/site/a", "far/x/site/#"],
  [{ stripPrefix: "site" }, "site//a", "/a", "#"],
  [{ stripPrefix: "site", prefix: "far" }, "site", "far", "far/#"],
  [{ stripPrefix: "site", prefix: "far" }, "site/", "far/", "far/#"],
  [{ tenant: "*" }, "site/a", "acme/site/a", "+/site/#"],
  [{ tenant: "*", stripPrefix: "site", prefix: "far" }, "site/a", "far/acme/a", "far/+/#"],
] as const)("with %j, %s is %s", ([config, topic, farTopic, farFilter]) => {
  const map = mapOf(config);
  expect(map.toFar("acme", topic)).toBe(farTopic);
  expect(map.toNear(farTopic)).toEqual({ tenant: "acme", topic });
  expect(map.filterToFar("site/#")).toBe(farFilter);
});

test.for([
  [{}, "other/a"],
  [{ prefix: "far" }, "farther/site/a"],
  [{ prefix: "far", in: ["#"] }, "far/$SYS/x"],
  [{ tenant: "*" }, "no such tenant/site/a"],
  [{ tenant: "*" }, "*/site/a"],
  [{ tenant: "*", in: ["#"] }, "acme"],
] as const)("with %j, %s does not come in", ([config, farTopic]) => {
  expect(mapOf(config).toNear(farTopic)).toBeUndefined();
});
