import { join } from "node:path";
import { defineConfig, type TestUserConfig } from "vitest/config";
import { PATIENCE_MS } from "./until.ts";

/** Leaves a report for scripts/test.js, which adds them up. */
export const COUNTED: TestUserConfig = {
  reporters: ["default", ["json", { outputFile: ".turbo/tests.json" }]],
};

/** The configuration of a suite whose tests run Dunlin. */
export const suite = (settings: TestUserConfig) =>
  defineConfig({
    test: {
      globalSetup: join(import.meta.dirname, "global-setup.ts"),
      // A cluster test runs several processes of its own.
      maxWorkers: 2,
      // Tests wait for conditions, so only a failing one takes this long.
      testTimeout: 2 * PATIENCE_MS,
      hookTimeout: 2 * PATIENCE_MS,
      expect: { poll: { timeout: PATIENCE_MS } },
      ...settings,
    },
  });
