import type { Input, Output, StreamName } from "@dunlin/admin";
import { useEffect, useRef, useState } from "preact/hooks";
import { ApiError, stream } from "./client.ts";

const REDRAW_MS = 250;
const RETRY_MS = 2000;

export interface StreamStatus {
  readonly isLive: boolean;
  readonly error?: ApiError;
  /** Events that the edge left out, to keep within its limits. */
  readonly skippedCount: number;
  /** How often the stream has broken, and when it last did. */
  readonly breaks?: { readonly count: number; readonly lastAtMs: number };
}

/**
 * Folds a live stream into a value, which `fold` must keep bounded, and redraws a few times a
 * second however fast events come. The input is read once: give the component a key.
 */
export function useStream<Name extends StreamName, Value>(
  name: Name,
  input: Input<Name>,
  initial: Value,
  fold: (value: Value, event: Output<Name>) => Value,
): [Value, StreamStatus] {
  const [shown, setShown] = useState({ value: initial, isLive: false, skippedCount: 0 });
  const latestFold = useRef(fold);
  latestFold.current = fold;

  useEffect(() => {
    const controller = new AbortController();
    let state: StreamStatus & { value: Value } = shown;
    let retry: number | undefined;
    const redraw = setInterval(() => setShown(state), REDRAW_MS);

    async function follow(): Promise<void> {
      let error = new ApiError(0, "The edge ended the stream.");
      try {
        for await (const event of stream(name, input, controller.signal)) {
          const known: Output<StreamName> = event;
          if (known.type === "ready") state = { ...state, isLive: true, error: undefined };
          else if (known.type === "skipped")
            state = { ...state, skippedCount: state.skippedCount + known.count };
          else state = { ...state, value: latestFold.current(state.value, event) };
        }
      } catch (cause) {
        error = ApiError.from(cause);
      }
      const { isLive, breaks } = state;
      if (isLive)
        state = { ...state, breaks: { count: (breaks?.count ?? 0) + 1, lastAtMs: Date.now() } };
      state = { ...state, isLive: false, error };
      if (controller.signal.aborted || error.isFinal) return;
      retry = window.setTimeout(() => void follow(), RETRY_MS);
    }
    void follow();
    return () => {
      controller.abort();
      clearInterval(redraw);
      clearTimeout(retry);
    };
  }, []);

  return [shown.value, shown];
}
