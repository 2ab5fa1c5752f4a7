import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import { whole } from '../format.js';
import { Icon } from './icons.js';

/** One page of a long list, and the buttons that turn it. A new `selection` starts at the first page. */
export function usePages<T>(
  items: readonly T[],
  size: number,
  selection = '',
): { shown: readonly T[]; pager: VNode | false } {
  const [wanted, setWanted] = useState({ selection, page: 0 });
  const last = Math.max(0, Math.ceil(items.length / size) - 1);
  const page = wanted.selection === selection ? Math.min(wanted.page, last) : 0;
  const shown = items.slice(page * size, (page + 1) * size);
  // A disabled button would drop the keyboard's focus.
  const button = (name: 'previous' | 'next', to: number): VNode => (
    <button
      aria-label={`Show the ${name} page`}
      aria-disabled={to < 0 || to > last}
      onClick={() => setWanted({ selection, page: Math.min(last, Math.max(0, to)) })}
    >
      <Icon name={name} />
    </button>
  );
  const pager = last > 0 && (
    <div class="pager">
      <span class="muted">
        {whole(page * size + 1)}–{whole(page * size + shown.length)} of {whole(items.length)}
      </span>
      {button('previous', page - 1)}
      {button('next', page + 1)}
    </div>
  );
  return { shown, pager };
}
