import type { ComponentChildren, JSX } from "preact";
import { useId, useRef } from "preact/hooks";
import { useAction } from "../api/use-action.ts";
import { Problem } from "./states.tsx";
import { Text } from "./text.tsx";

interface ConfirmProps {
  readonly verb: string;
  /** The topic or client id that it is done to. */
  readonly name: string;
  /** What will follow from it. */
  readonly children: ComponentChildren;
  readonly act: () => Promise<void>;
}

/** A button for something that cannot be undone, which asks first. */
export function Confirm({ verb, name, children, act }: ConfirmProps): JSX.Element {
  const id = useId();
  const dialog = useRef<HTMLDialogElement>(null);
  const [{ isPending, error }, run] = useAction<void>();
  const close = (): void => dialog.current?.close();
  return (
    <>
      <button class="danger" onClick={() => dialog.current?.showModal()}>
        {verb}
      </button>
      <dialog ref={dialog} class="card padded" aria-labelledby={id}>
        <div class="stack">
          <h2 id={id}>
            {verb} <Text value={name} />?
          </h2>
          <p class="muted">{children}</p>
          {error && <Problem>{error.message}</Problem>}
          <div class="row ends">
            <button onClick={close}>Cancel</button>
            <button
              class="danger primary"
              aria-disabled={isPending}
              onClick={() => run(() => act().then(close))}
            >
              {verb}
            </button>
          </div>
        </div>
      </dialog>
    </>
  );
}
