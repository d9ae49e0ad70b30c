export { type MatcherOptions, startMatcher } from "./matcher.ts";
