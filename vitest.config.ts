import { suite } from "./test/support/suite.ts";

// For `npx vitest run FILE`. `npm test` uses vitest.unit.config.ts and test/vitest.config.ts.
export default suite({ include: ["{packages,services}/*/src/**/*.test.ts", "test/**/*.test.ts"] });
