import { useEffect, useState } from 'preact/hooks';

const dark = matchMedia('screen and (prefers-color-scheme: dark)');

/** A canvas cannot follow the style sheet, so what draws on one depends on this. */
export function useDark(): boolean {
  const [isDark, set] = useState(dark.matches);
  useEffect(() => {
    const changed = (): void => set(dark.matches);
    dark.addEventListener('change', changed);
    return () => dark.removeEventListener('change', changed);
  }, []);
  return isDark;
}

/** The present value of one of the style sheet's variables. */
export function themed(name: string): string {
  return getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
}
