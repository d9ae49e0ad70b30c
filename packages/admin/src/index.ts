export { mergePages, type Paging, takePage } from "./paging.ts";
export { Refusal } from "./refusal.ts";
export * as views from "./views.ts";
