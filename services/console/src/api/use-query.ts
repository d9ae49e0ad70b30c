import type { Input, Output } from "@dunlin/admin";
import { useEffect, useState } from "preact/hooks";
import { ApiError, call, type CallName } from "./client.ts";

const RETRY_MS = 3000;

export interface Query<Data> {
  /** The last answer, which stays while the next is on its way or the edge is unreachable. */
  readonly data: Data | undefined;
  readonly error: ApiError | undefined;
  /** Whether `data` answers an earlier question. */
  readonly isStale: boolean;
  readonly reload: () => void;
}

interface Answer<Data> {
  readonly question?: string;
  readonly data?: Data;
  readonly error?: ApiError;
}

/** Asks, and asks again `refreshMs` after each answer, so one request at most is under way. */
export function useQuery<Name extends CallName>(
  name: Name,
  input: Input<Name>,
  refreshMs?: number,
): Query<Output<Name>> {
  const question = JSON.stringify([name, input]);
  const [answer, setAnswer] = useState<Answer<Output<Name>>>({});
  const [reloads, setReloads] = useState(0);

  useEffect(() => {
    const controller = new AbortController();
    const { signal } = controller;
    let timer: number | undefined;
    const askAfter = (delayMs: number | undefined): void => {
      if (delayMs !== undefined) timer = window.setTimeout(() => void ask(), delayMs);
    };
    async function ask(): Promise<void> {
      try {
        const data = await call(name, input, signal);
        if (signal.aborted) return;
        setAnswer({ question, data });
        askAfter(refreshMs);
      } catch (cause) {
        if (signal.aborted) return;
        const error = ApiError.from(cause);
        const isGone = error.status === 404;
        setAnswer((last) => {
          const stays = last.question === question && !isGone && !error.isFinal;
          return { question, error, data: stays ? last.data : undefined };
        });
        if (!error.isFinal) askAfter(isGone ? refreshMs : RETRY_MS);
      }
    }
    void ask();
    return () => {
      controller.abort();
      clearTimeout(timer);
    };
  }, [question, reloads]);

  const isStale = answer.question !== question;
  const reload = (): void => setReloads((count) => count + 1);
  return { data: answer.data, error: isStale ? undefined : answer.error, isStale, reload };
}
