const tests = "\\.test(ing)?\\.ts$";

module.exports = {
  forbidden: [
    {
      name: "no-cycles",
      severity: "error",
      from: {},
      to: { circular: true, viaOnly: { dependencyTypesNot: ["type-only"] } },
    },
    {
      name: "packages-never-import-services",
      severity: "error",
      from: { path: "^packages/" },
      to: { path: "^services/" },
    },
    {
      name: "services-meet-only-over-nats",
      severity: "error",
      from: { path: "^services/(edge|matcher)/" },
      to: { path: "^services/", pathNot: "^services/$1/" },
    },
    {
      name: "one-entry-point",
      severity: "error",
      from: { path: "^((?:packages|services)/[^/]+)/" },
      to: {
        path: "^(packages|services)/",
        pathNot: ["^$1/", "^[^/]+/[^/]+/src/index\\.ts$"],
      },
    },
    {
      name: "the-console-shares-only-types",
      severity: "error",
      from: { path: "^services/console/" },
      to: {
        pathNot: ["^services/console/", "node_modules/(preact|uplot)/"],
        dependencyTypesNot: ["type-only"],
      },
    },
    {
      name: "pure-packages-do-no-io",
      severity: "error",
      from: { path: "^packages/(topic|protocol)/", pathNot: tests },
      to: {
        path: "^(node:)?(net|tls|http|https|fs|timers|perf_hooks|child_process)(/|$)|^packages/(cluster|store|telemetry)/",
      },
    },
    {
      name: "only-the-cluster-package-speaks-nats",
      severity: "error",
      from: { pathNot: ["^packages/cluster/", tests] },
      to: { path: "@nats-io/" },
    },
    { name: "resolvable", severity: "error", from: {}, to: { couldNotResolve: true } },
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
