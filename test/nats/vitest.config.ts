import { suite } from "../support/suite.ts";

// Apart from `npm test`, because these wait out the time that Dunlin gives NATS to recover.
export default suite({ root: import.meta.dirname, include: ["*.test.ts"], maxWorkers: 4 });
