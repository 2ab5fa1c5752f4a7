import type { VNode } from 'preact';
import { Choice } from '../ui/choice.js';

const SCALES = [
  ['linear', 'Linear'],
  ['log', 'Log'],
] as const;

export function ScaleChoice({ log, onChange }: { log: boolean; onChange: (log: boolean) => void }): VNode {
  return (
    <Choice label="Scale" options={SCALES} value={log ? 'log' : 'linear'} onChange={(to) => onChange(to === 'log')} />
  );
}
