export { ApiClient, ApiError, type Target } from "./client.ts";
export { type Audited, type Endpoint, type Role, ROLES } from "./endpoint.ts";
export {
  API_PATH,
  type EndpointName,
  endpoints,
  failure,
  firstProblem,
  type Input,
  JSON_TYPE,
  type ListName,
  MESSAGES_AT_ONCE_MAX,
  type Output,
  type Parsed,
  STREAM_TYPE,
  type StreamName,
} from "./endpoints.ts";
export { mergePages, type Paging, takePage } from "./paging.ts";
export { Refusal } from "./refusal.ts";
export { CHALLENGE_HEADER, PROOF_HEADER, PROOF_PATH, proofOf } from "./token-proof.ts";
export * as views from "./views.ts";
export { largestOf, sessionOrder } from "./orders.ts";
