export {
  API_PATH,
  type Endpoint,
  type EndpointName,
  endpoints,
  failure,
  type Input,
  MESSAGES_AT_ONCE_MAX,
  type Output,
  type Parsed,
  type StreamName,
} from "./endpoints.ts";
export { mergePages, type Paging, takePage } from "./paging.ts";
export { Refusal } from "./refusal.ts";
export * as views from "./views.ts";
