import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import type { Diagnostics, View } from '../../src/view.js';
import { ConfusionMatrix } from '../charts/confusion.js';
import { ResidualBands, ResidualHistogram } from '../charts/residuals.js';
import { RocCurve } from '../charts/roc.js';
import { decisionOf, decisionText, operatingPoint } from '../decision.js';
import { counted, whole } from '../format.js';
import { Card } from '../ui/card.js';
import { Choice } from '../ui/choice.js';
import { ClassesPanel } from './classes.js';

const MODELS = [
  ['best', 'Best'],
  ['last', 'Last'],
] as const;

/** Beyond this a matrix needs the page's width. */
const MOST_CLASSES_IN_HALF = 8;

type Props = NonNullable<View['diagnostics']> & { readonly view: View };

export function DiagnosticPanels({ last, best, view }: Props): VNode | null {
  const [model, choose] = useState<'last' | 'best'>('best');
  const shown = (model === 'best' ? best : undefined) ?? last;
  if (!shown) return null;
  const { confusion, roc, residuals } = shown;
  const note = noteOn(shown, shown.round === best?.round);
  const running = view.run?.status === 'running';
  // While the run goes on the choice stays, or it would come and go with every new best.
  const controls = best && (running || best.round !== last?.round) && (
    <Choice label="Model" options={MODELS} value={model} onChange={choose} />
  );
  const decision = decisionOf(view, shown.round);
  const frame = { note, controls };
  return (
    <>
      {confusion && (
        <Card title="Confusion matrix" wide={confusion.classes.length > MOST_CLASSES_IN_HALF} {...frame}>
          <ConfusionMatrix confusion={confusion} />
          {decision && <p class="aside muted">The positive class is {decisionText(decision)}.</p>}
        </Card>
      )}
      {confusion && confusion.classes.length > 2 && <ClassesPanel confusion={confusion} note={note} />}
      {roc && (
        <Card title="ROC curve" {...frame}>
          <RocCurve roc={roc} auc={aucOf(shown, view)} chosen={operatingPoint(shown)} threshold={decision?.threshold} />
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

/** From the history, since the drawn curve is thinned and its area is not exact. */
function aucOf({ round }: Diagnostics, { results, history, search, searchCurves }: View): number | undefined {
  if (round === results?.round) return results.validation?.auc;
  const line = search
    ? searchCurves
        ?.find(({ measure, source }) => measure === 'auc' && source === 'validation')
        ?.lines.find(({ id }) => id === search.winner)
    : history?.curves.find(({ measure }) => measure === 'auc')?.lines.find(({ source }) => source === 'validation');
  return line?.y[line.x.indexOf(round)];
}

/** A row gives several predictions where each pixel has one, or the label is several numbers. */
function noteOn({ round, rows, source, confusion, residuals }: Diagnostics, isBest: boolean): string {
  const counts = confusion?.counts.flat() ?? residuals?.histogram.map(({ count }) => count) ?? [];
  const mixed = confusion?.mixed ?? 0;
  const predictions = counts.reduce((sum, count) => sum + count, mixed);
  const several = predictions > rows ? `${whole(predictions)} predictions ` : '';
  const whose = source === 'server' ? "the server's" : "the parties'";
  const lacking = mixed > 0 ? `, less ${whole(mixed)} that are grouped to hide rare predictions` : '';
  return `${round === 0 ? 'The given model' : `Round ${whole(round)}${isBest ? ', the best' : ''}`}, ${several}on ${whose} ${counted(rows, 'validation row')}${lacking}`;
}
