import type { VNode } from 'preact';
import { Scroller } from './card.js';
import { usePages } from './pages.js';

interface Props<T> {
  /** For those who cannot see it. */
  readonly label: string;
  readonly class?: string;
  /** A column of numbers is aligned to the right. */
  readonly columns: readonly (string | { readonly number: string })[];
  readonly items: readonly T[];
  readonly pageSize: number;
  readonly row: (item: T) => VNode;
}

export function PagedTable<T>({ label, class: kind, columns, items, pageSize, row }: Props<T>): VNode {
  const { shown, pager } = usePages(items, pageSize);
  const heading = (column: (typeof columns)[number], i: number): VNode =>
    typeof column === 'string' ? (
      <th key={i}>{column}</th>
    ) : (
      <th key={i} class="number">
        {column.number}
      </th>
    );
  return (
    <>
      <Scroller label={label}>
        <table class={kind}>
          <thead>
            <tr>{columns.map(heading)}</tr>
          </thead>
          <tbody>{shown.map(row)}</tbody>
        </table>
      </Scroller>
      {pager}
    </>
  );
}
