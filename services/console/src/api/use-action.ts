import { useMutation, type UseMutationResult } from "@tanstack/preact-query";
import { useRef } from "preact/hooks";
import { ApiError } from "./client.ts";

type Work<Result> = () => Promise<Result>;
type Action<Result> = UseMutationResult<Result, ApiError, Work<Result>>;

/** A request that the operator makes once. While it is under way, another is ignored. */
export function useAction<Result>(): [Action<Result>, (work: Work<Result>) => void] {
  // `isPending` would turn true only at the next redraw.
  const isBusy = useRef(false);
  const action: Action<Result> = useMutation({
    mutationFn: (work) => work().catch((error: unknown) => Promise.reject(ApiError.from(error))),
    onSettled: () => void (isBusy.current = false),
  });
  function run(work: Work<Result>): void {
    if (isBusy.current) return;
    isBusy.current = true;
    action.mutate(work);
  }
  return [action, run];
}
