const tests = "\\.test(ing)?\\.ts$";

/** From the top down. Each may import only those after it. */
const packages = [
  "nats",
  "migration",
  "cluster",
  "store",
  "wire",
  "admin",
  "access",
  "telemetry",
  "protocol",
  "topic",
  "runtime",
];
const edgeLayers = [
  "listeners",
  "admin",
  "connectors",
  "mqtt",
  "session",
  "subscribe",
  "publish",
  "groups",
  "delivery",
  "routing",
  "registry",
  "journal",
  "tenants",
  "observe",
];
/** The files that put an edge together, which no layer may import. */
const edgeTop = "(edge|wiring|drain|traffic|index)\\.ts$";

const forbid = (name, from, to) => ({ name, severity: "error", from, to });

const downwardsOnly = (root, layers, top = "$^") =>
  layers.map((layer, at) =>
    forbid(
      `${layer}-imports-only-downwards`,
      { path: `^${root}/${layer}/`, pathNot: tests },
      { path: `^${root}/(${[top, ...layers.slice(0, at).map((above) => `${above}/`)].join("|")})` },
    ),
  );

module.exports = {
  forbidden: [
    forbid("no-cycles", {}, { circular: true }),
    forbid("resolvable", {}, { couldNotResolve: true }),
    ...downwardsOnly("packages", packages),
    ...downwardsOnly("services/edge/src", edgeLayers, edgeTop),
    forbid("packages-never-import-services", { path: "^packages/" }, { path: "^services/" }),
    forbid(
      "services-meet-only-over-the-wire",
      { path: "^services/(edge|matcher|connector)/" },
      { path: "^(services|packages/nats)/", pathNot: "^services/$1/" },
    ),
    forbid(
      "only-the-command-migrates",
      { pathNot: "^(services/cli|packages/migration)/" },
      { path: "^packages/migration/" },
    ),
    forbid(
      "one-entry-point",
      { path: "^((?:packages|services)/[^/]+)/" },
      { path: "^(packages|services)/", pathNot: ["^$1/", "^[^/]+/[^/]+/src/index\\.ts$", tests] },
    ),
    forbid("only-tests-import-tests", { pathNot: tests }, { path: tests }),
    forbid(
      "the-console-shares-only-the-api",
      { path: "^services/console/" },
      {
        path: "^(packages|services)/",
        pathNot: "^(services/console|packages/admin)/",
        dependencyTypesNot: ["type-only"],
      },
    ),
    forbid(
      "pure-packages-do-no-io",
      { path: "^packages/(topic|protocol|wire|store|cluster|migration)/", pathNot: tests },
      { path: "^(node:)?(net|tls|http|https|fs|timers|perf_hooks|child_process)(/|$)" },
    ),
    forbid(
      "only-one-package-speaks-nats",
      { pathNot: ["^packages/nats/", "^services/connector/src/kinds/nats/", tests] },
      { path: "@nats-io/" },
    ),
  ],
  options: {
    doNotFollow: { path: "node_modules" },
    tsPreCompilationDeps: true,
    enhancedResolveOptions: {
      exportsFields: ["exports"],
      conditionNames: ["import", "require", "node", "default", "types"],
    },
  },
};
