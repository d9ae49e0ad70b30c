import type { ComponentChildren, JSX } from "preact";
import { useId, useRef } from "preact/hooks";
import { useAction } from "../api/use-action.ts";
import { Problem } from "./states.tsx";
import { Text } from "./text.tsx";

interface ConfirmProps {
  readonly verb: string;
  /** The topic or client id that it is done to. */
  readonly name: string;
  /** Where that is, since two tenants may have the same name in use. */
  readonly tenant?: string;
  /** While false, there is no button, but a question that is being asked stays. */
  readonly isOffered?: boolean;
  /** What will follow from it. */
  readonly children: ComponentChildren;
  readonly act: () => Promise<void>;
}

/** A button for something that cannot be undone, which asks first. */
export function Confirm(props: ConfirmProps): JSX.Element {
  const { verb, name, tenant, isOffered = true, children, act } = props;
  const id = useId();
  const dialog = useRef<HTMLDialogElement>(null);
  const [{ isPending, error, reset }, run] = useAction<void>();
  const close = (): void => dialog.current?.close();
  return (
    <>
      {isOffered && (
        <button class="danger" onClick={() => dialog.current?.showModal()}>
          {verb}
        </button>
      )}
      <dialog ref={dialog} class="card padded" aria-labelledby={id} onClose={reset}>
        <div class="stack">
          <h2 id={id}>
            {verb} <Text value={name} />
            {tenant !== undefined && (
              <>
                {" "}
                in the tenant <Text value={tenant} />
              </>
            )}
            ?
          </h2>
          <p class="muted">{children}</p>
          {error && <Problem>{error.message}</Problem>}
          <div class="row ends">
            <button onClick={close}>Cancel</button>
            <button
              class="danger primary"
              aria-disabled={isPending}
              // The second click of a double click on the first button may land here.
              onClick={({ detail }) => detail > 1 || run(() => act().then(close))}
            >
              {verb}
            </button>
          </div>
        </div>
      </dialog>
    </>
  );
}
