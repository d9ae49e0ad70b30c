import type { RefObject } from "preact";
import { useEffect, useRef } from "preact/hooks";

/** For an element that takes the keyboard when it appears, such as a panel that follows a long list. */
export function useFocus(): RefObject<HTMLDivElement | null> {
  const element = useRef<HTMLDivElement>(null);
  useEffect(() => {
    // Nothing outside a modal dialog can take the focus until it has closed, later in this turn.
    const timer = setTimeout(() => element.current?.focus());
    return () => clearTimeout(timer);
  }, []);
  return element;
}
