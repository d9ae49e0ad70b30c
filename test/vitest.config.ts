import { BaseSequencer, type TestSpecification } from "vitest/node";
import { COUNTED, suite } from "./support/suite.ts";

/** With no earlier run to go by, vitest starts the smallest files last. These take the longest. */
const SLOW = /\/(retained-replay|routing|exactly-once)\.test\.ts$/;

class SlowFirst extends BaseSequencer {
  override async sort(files: TestSpecification[]): Promise<TestSpecification[]> {
    const rank = ({ moduleId }: TestSpecification) => (SLOW.test(moduleId) ? 0 : 1);
    return (await super.sort(files)).sort((a, b) => rank(a) - rank(b));
  }
}

// The part of `npm test` that belongs to no workspace.
export default suite({
  ...COUNTED,
  include: ["test/**/*.test.ts"],
  exclude: ["test/nats/**"],
  // What is under test runs in processes of its own, so files can share their imports.
  isolate: false,
  // One more than two cores, since tests also wait. Many more, and a short lease could lapse.
  maxWorkers: 3,
  sequence: { sequencer: SlowFirst },
});
