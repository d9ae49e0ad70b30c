import type { ComponentChildren, JSX } from "preact";
import { useFocus } from "./use-focus.ts";

/** What an action has done. It takes the keyboard, since the button that had it may be gone. */
export function Outcome({ children }: { children: ComponentChildren }): JSX.Element {
  return (
    <div class="notice good" role="status" ref={useFocus()} tabIndex={-1}>
      {children}
    </div>
  );
}
