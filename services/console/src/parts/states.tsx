// What is shown in place of data: that there is none, that it is coming, or why it cannot come.
import type { ComponentChildren, JSX } from "preact";
import { useEffect, useErrorBoundary } from "preact/hooks";
import type { Query } from "../api/use-query.ts";
import type { StreamStatus } from "../api/use-stream.ts";
import { counted, timeOfDay } from "./format.ts";
import { visible } from "./spelling.ts";

export function Empty(props: { title: string; children?: ComponentChildren }): JSX.Element {
  return (
    <div class="empty">
      <strong>{props.title}</strong>
      {props.children && <p>{props.children}</p>}
    </div>
  );
}

export function Loading(): JSX.Element {
  return (
    <p class="empty loading" role="status">
      Loading…
    </p>
  );
}

/** The API's sentences may quote a client's text. */
export function Problem(props: { children: string; note?: string | false }): JSX.Element {
  return (
    <p class="notice bad" role="alert">
      {visible(props.children)} {props.note && <span class="muted">{props.note}</span>}
    </p>
  );
}

interface LoadedProps<Data> {
  readonly query: Query<Data>;
  /** Shown for a 404. */
  readonly missing?: JSX.Element;
  readonly children: (data: Data) => ComponentChildren;
}

export function Loaded<Data>({ query, missing, children }: LoadedProps<Data>): JSX.Element {
  const { data, error, isStale } = query;
  if (error?.status === 404 && missing) return missing;
  const note = data === undefined ? "Trying again…" : "Showing its last answer, and trying again…";
  return (
    <>
      {error && <Problem note={!error.isFinal && note}>{error.message}</Problem>}
      {data === undefined ? (
        !error && <Loading />
      ) : (
        <div class="loaded" aria-busy={isStale || error !== undefined}>
          <Guarded data={data}>{children}</Guarded>
        </div>
      )}
    </>
  );
}

type DataProps<Data> = Pick<LoadedProps<Data>, "children"> & { readonly data: Data };

/** During an upgrade, an edge of another release may answer in a shape that this page cannot draw. */
function Guarded<Data>(props: DataProps<Data>): JSX.Element {
  const [failure, reset] = useErrorBoundary((error) => reportError(error)) as [unknown, () => void];
  useEffect(() => () => reset(), [props.data]);
  if (failure === undefined) return <Drawn {...props} />;
  return (
    <Problem note="It may be from another release: reload the page.">
      The edge’s answer cannot be shown.
    </Problem>
  );
}

function Drawn<Data>({ data, children }: DataProps<Data>): JSX.Element {
  return <>{children(data)}</>;
}

interface StreamControlsProps {
  readonly status: StreamStatus;
  readonly isPaused: boolean;
  readonly setPaused: (isPaused: boolean) => void;
}

export function StreamControls({ status, isPaused, setPaused }: StreamControlsProps): JSX.Element {
  const { isLive, error } = status;
  const [tone, label] = error
    ? ["bad", "Stopped"]
    : isPaused
      ? ["warn", "Paused"]
      : isLive
        ? ["good", "Live"]
        : ["", "Connecting…"];
  return (
    <>
      <span class={`light ${tone}`} role="status">
        {label}
      </span>
      {!error && (
        <button onClick={() => setPaused(!isPaused)}>{isPaused ? "Resume" : "Pause"}</button>
      )}
    </>
  );
}

export function StreamProblem({ error }: StreamStatus): JSX.Element | null {
  if (!error) return null;
  const note = !error.isFinal && "Messages are being missed. Trying again…";
  return <Problem note={note}>{error.message}</Problem>;
}

/** What a live list lacks. `pausedCount` is of the messages that came while it was paused. */
export function LeftOut(props: { status: StreamStatus; pausedCount: number }): JSX.Element | null {
  const {
    status: { skippedCount, breaks, isLive },
    pausedCount,
  } = props;
  const sentences = [
    pausedCount > 0 && `${counted(pausedCount, "message")} left out while paused.`,
    skippedCount > 0 && `${counted(skippedCount, "message")} left out past the edge’s limit.`,
    isLive &&
      breaks &&
      `The stream broke ${breaks.count > 1 ? `${breaks.count} times, last ` : ""}at ` +
        `${timeOfDay(breaks.lastAtMs)}, so messages may be missing.`,
  ].filter(Boolean);
  return sentences.length === 0 ? null : <p class="notice warn">{sentences.join(" ")}</p>;
}
