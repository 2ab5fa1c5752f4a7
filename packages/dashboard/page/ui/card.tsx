import type { ComponentChildren, VNode } from 'preact';
import { useId } from 'preact/hooks';
import { Icon, type IconName } from './icons.js';

interface CardProps {
  readonly title: string;
  readonly note?: ComponentChildren;
  readonly controls?: ComponentChildren;
  /** Takes a row for itself. */
  readonly wide?: boolean;
  readonly children: ComponentChildren;
}

export function Card({ title, note, controls, wide, children }: CardProps): VNode {
  const id = useId();
  return (
    <section class={wide ? 'card wide' : 'card'} aria-labelledby={id}>
      <header>
        <div>
          <h2 id={id}>{title}</h2>
          {note && <p class="muted">{note}</p>}
        </div>
        {controls && <div class="controls">{controls}</div>}
      </header>
      {children}
    </section>
  );
}

interface EmptyProps {
  readonly title: string;
  readonly icon?: IconName;
  readonly children?: ComponentChildren;
}

export function Empty({ title, icon = 'chart', children }: EmptyProps): VNode {
  return (
    <div class="empty">
      <Icon name={icon} />
      <strong>{title}</strong>
      <p class="muted">{children}</p>
    </div>
  );
}

/** What may not fit scrolls here, by the keyboard too, and the page keeps its width. */
export function Scroller({ label, children }: { label: string; children: ComponentChildren }): VNode {
  return (
    <div class="scroller" role="group" aria-label={label} tabIndex={0}>
      {children}
    </div>
  );
}
