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
  type Output,
  type Parsed,
  STREAM_TYPE,
  type StreamName,
} from "./endpoints/index.ts";
export { AUDIT_KINDS, type AuditRecord, BUILT_IN_OPERATORS, type Operator } from "./operators.ts";
export { digestOf, operatorNameProblem, parseOperatorsFile } from "./operators-file.ts";
export { sendRequest, type Trust } from "./request.ts";
export { mergePages, type Paging, takePage } from "./paging.ts";
export { MESSAGES_AT_ONCE_MAX } from "./endpoints/messages.ts";
export * from "./endpoints/registry.ts";
export { Refusal } from "./refusal.ts";
export { CHALLENGE_HEADER, PROOF_HEADER, PROOF_PATH, proofOf } from "./token-proof.ts";
export * as views from "./views/index.ts";
export { CLIENT_MEASURES, largestOf, sessionOrder } from "./orders.ts";
