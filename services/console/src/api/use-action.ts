import { useMutation, type UseMutationResult } from "@tanstack/preact-query";
import { ApiError } from "./client.ts";

type Work<Result> = () => Promise<Result>;
type Action<Result> = UseMutationResult<Result, ApiError, Work<Result>>;

/** A request that the operator makes once. While it is under way, another is ignored. */
export function useAction<Result>(): [Action<Result>, (work: Work<Result>) => void] {
  const action: Action<Result> = useMutation({
    mutationFn: (work) => work().catch((error: unknown) => Promise.reject(ApiError.from(error))),
  });
  return [action, (work) => void (action.isPending || action.mutate(work))];
}
