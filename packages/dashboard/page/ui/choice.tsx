import type { VNode } from 'preact';
import { useId } from 'preact/hooks';

const MOST_SIDE_BY_SIDE = 3;

interface ChoiceProps<T extends string> {
  readonly label: string;
  readonly options: readonly (readonly [value: T, text: string])[];
  readonly value: T;
  readonly onChange: (value: T) => void;
}

/** A few options stand side by side, and more go in a list. One alone is no choice. */
export function Choice<T extends string>({ label, options, value, onChange }: ChoiceProps<T>): VNode | null {
  const group = useId();
  if (options.length < 2) return null;
  if (options.length > MOST_SIDE_BY_SIDE || options.some(([, text]) => text.length > 12)) {
    return (
      <select aria-label={label} value={value} onChange={(event) => onChange(event.currentTarget.value as T)}>
        {options.map(([option, text]) => (
          <option key={option} value={option}>
            {text}
          </option>
        ))}
      </select>
    );
  }
  return (
    <div class="segments" role="radiogroup" aria-label={label}>
      {options.map(([option, text]) => (
        <label key={option}>
          <input type="radio" name={group} checked={option === value} onChange={() => onChange(option)} />
          <span>{text}</span>
        </label>
      ))}
    </div>
  );
}
