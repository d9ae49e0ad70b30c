import type { ComponentChildren, JSX } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";
import { fromVisible, visibleName } from "./spelling.ts";

interface FormProps {
  readonly class: string;
  /** Gets the named fields, with what is spelt out in them read back. One that is empty or unticked is absent. */
  readonly onSubmit: (fields: Record<string, string>) => void;
  readonly children: ComponentChildren;
}

export function Form({ onSubmit, ...rest }: FormProps): JSX.Element {
  function submit(event: SubmitEvent): void {
    event.preventDefault();
    const fields = [...new FormData(event.target as HTMLFormElement)] as [string, string][];
    const given = fields.filter(([, value]) => value !== "");
    onSubmit(Object.fromEntries(given.map(([name, value]) => [name, fromVisible(value)])));
  }
  return <form {...rest} onSubmit={submit} />;
}

/** A button's click handler. A request may be answered between the two clicks of a double click. */
export function ignoreSecondClick(event: MouseEvent): void {
  if (event.detail > 1) event.preventDefault();
}

interface FieldProps {
  readonly label: string;
  readonly name: string;
  /** Replaces what was typed whenever it changes. */
  readonly preset?: string;
  readonly placeholder?: string;
  readonly required?: boolean;
  readonly onInput?: (event: { currentTarget: HTMLInputElement }) => void;
}

/** For a topic, a filter or a client id, which the browser must not correct. */
export function Field({ label, preset = "", ...rest }: FieldProps): JSX.Element {
  const input = useRef<HTMLInputElement>(null);
  useLayoutEffect(() => {
    // A field that acts on each key gets its own text back, by when more may have been typed.
    const isEcho = rest.onInput !== undefined && input.current === document.activeElement;
    if (!isEcho) input.current!.value = visibleName(preset);
  }, [preset]);
  return (
    <label class="field grows">
      {label}
      <input ref={input} autocomplete="off" autocapitalize="off" spellcheck={false} {...rest} />
    </label>
  );
}
