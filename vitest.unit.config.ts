import { COUNTED, suite } from "./test/support/suite.ts";

// The unit tests of the workspace that vitest is started in.
export default suite({
  ...COUNTED,
  include: ["src/**/*.test.ts"],
  passWithNoTests: true,
  globalSetup: [],
  // Turbo runs a workspace on each core.
  maxWorkers: 1,
});
