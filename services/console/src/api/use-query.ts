import type { Input, Output } from "@dunlin/admin";
import * as tanstack from "@tanstack/preact-query";
import { ApiError, call, type CallName } from "./client.ts";

const RETRY_MS = 3000;

export interface Query<Data> {
  /** The last answer, which stays while the next is on its way or the edge is unreachable. */
  readonly data: Data | undefined;
  readonly error: ApiError | undefined;
  /** When the request that gave `error`, or else `data`, was sent, by this browser's clock. */
  readonly askedAtMs: number | undefined;
  /** Whether `data` answers an earlier question. */
  readonly isStale: boolean;
  readonly reload: () => void;
}

/** Asks, and asks again `refreshMs` after each answer, so one request at most is under way. */
export function useQuery<Name extends CallName>(
  name: Name,
  input: Input<Name>,
  refreshMs?: number,
): Query<Output<Name>> {
  type Answer = { data?: Output<Name>; error?: ApiError; askedAtMs: number };
  const { data, isPlaceholderData, isPending, refetch } = tanstack.useQuery<Answer>({
    queryKey: [name, input],
    // An error is an answer too: one that was thrown would leave the page during each retry.
    async queryFn({ client, queryKey, signal }) {
      const askedAtMs = Date.now();
      try {
        return { data: await call(name, input, signal), askedAtMs };
      } catch (cause) {
        const error = ApiError.from(cause);
        const last = error.isPassing ? client.getQueryData<Answer>(queryKey) : undefined;
        return { data: last?.data, error, askedAtMs };
      }
    },
    refetchInterval({ state }) {
      const error = state.data?.error;
      return !error?.isFinal && (error?.isPassing ? RETRY_MS : refreshMs);
    },
    refetchIntervalInBackground: true,
    placeholderData: tanstack.keepPreviousData,
  });
  const isStale = isPlaceholderData || isPending;
  const reload = (): void => void refetch();
  const error = isStale ? undefined : data?.error;
  return { data: data?.data, error, askedAtMs: data?.askedAtMs, isStale, reload };
}
