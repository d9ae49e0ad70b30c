export { type Clock, nextTurn, systemClock, type Timer } from "./clock.ts";
export { hostOf, natsIdentityCheck } from "./hosts.ts";
export { inTurns } from "./in-turns.ts";
export { KeyedMutex } from "./keyed-mutex.ts";
export { Limiter } from "./limiter.ts";
export { listen, type Listen } from "./listen.ts";
export { isLoopback } from "./loopback.ts";
export { Poller } from "./poller.ts";
export {
  allEnded,
  batched,
  batchedWhileBusy,
  coalesced,
  deferred,
  type Deferred,
} from "./promises.ts";
export { Queue } from "./queue.ts";
export { type Random, systemRandom } from "./random.ts";
export { RateLimiter, rateLimiterFor, RateLimiters } from "./rate-limiter.ts";
export { type Runtime, Scope, systemRuntime } from "./scope.ts";
export { StartupError } from "./startup-error.ts";
export { type Waiter, Waiters } from "./waiters.ts";
