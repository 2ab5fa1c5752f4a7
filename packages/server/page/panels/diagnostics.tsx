import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import { ConfusionMatrix } from '../charts/confusion.js';
import { ResidualBands, ResidualHistogram } from '../charts/residuals.js';
import { RocCurve } from '../charts/roc.js';
import { counted, whole } from '../format.js';
import { Card } from '../ui/card.js';
import { Choice } from '../ui/choice.js';
import type { View } from '../view.js';

const MODELS = [
  ['last', 'Last'],
  ['best', 'Best'],
] as const;

/** Beyond this a matrix needs the page's width. */
const MOST_CLASSES_IN_HALF = 8;

export function DiagnosticPanels({ last, best }: NonNullable<View['diagnostics']>): VNode | null {
  const [model, choose] = useState<'last' | 'best'>('last');
  const shown = (model === 'best' ? best : undefined) ?? last;
  if (!shown) return null;
  const { round, rows, source, confusion, roc, residuals } = shown;
  const whose = source === 'server' ? "the server's" : "the parties'";
  const note = `Round ${whole(round)}, on ${whose} ${counted(rows, 'validation row')}`;
  const controls = best && <Choice label="Model" options={MODELS} value={model} onChange={choose} />;
  const frame = { note, controls };
  return (
    <>
      {confusion && (
        <Card title="Confusion matrix" wide={confusion.classes.length > MOST_CLASSES_IN_HALF} {...frame}>
          <ConfusionMatrix confusion={confusion} />
        </Card>
      )}
      {roc && (
        <Card title="ROC curve" {...frame}>
          <RocCurve roc={roc} />
        </Card>
      )}
      {residuals && (
        <>
          <Card title="Residuals" {...frame}>
            <ResidualBands bands={residuals.bands} />
          </Card>
          <Card title="Spread of the residuals" {...frame}>
            <ResidualHistogram histogram={residuals.histogram} />
          </Card>
        </>
      )}
    </>
  );
}
