import type { ComponentChildren, VNode } from 'preact';
import { Icon } from './icons.js';
import type { Tone } from './marks.js';

interface Props {
  readonly tone: Tone;
  readonly title: string;
  /** Someone else's words, which stand apart from the page's own. */
  readonly cause?: string | undefined;
  readonly children?: ComponentChildren;
}

export function Notice({ tone, title, cause, children }: Props): VNode {
  return (
    <div class={`notice ${tone}`}>
      <Icon name={tone === 'quiet' ? 'info' : 'alert'} />
      <div>
        <strong>{title}</strong>
        {cause && <p>{cause}</p>}
        {children && <p class={cause ? 'next' : undefined}>{children}</p>}
      </div>
    </div>
  );
}
