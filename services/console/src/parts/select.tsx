import type { JSX } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";

interface SelectProps {
  readonly label: string;
  readonly name: string;
  /** Each value, with the text that stands for it. */
  readonly options: Readonly<Record<string, string>>;
  /** Replaces what was chosen whenever it changes. */
  readonly preset?: string;
  readonly onChange?: (event: { currentTarget: HTMLSelectElement }) => void;
}

export function Select({ label, options, preset = "", ...rest }: SelectProps): JSX.Element {
  const select = useRef<HTMLSelectElement>(null);
  useLayoutEffect(() => {
    select.current!.selectedIndex = Math.max(Object.keys(options).indexOf(preset), 0);
  }, [preset]);
  return (
    <label class="field">
      {label}
      <select ref={select} aria-label={label} {...rest}>
        {Object.entries(options).map(([value, text]) => (
          <option value={value}>{text}</option>
        ))}
      </select>
    </label>
  );
}
