import type { VNode } from 'preact';
import { useMemo } from 'preact/hooks';
import type { Confusion } from '../../src/view.js';
import { percent, whole } from '../format.js';
import { Scroller } from '../ui/card.js';
import { HeatMap } from './heat-map.js';

const MOST_CLASSES_IN_TABLE = 12;
/** As many characters as fit across a phone's columns, and as many as always fit in one. */
const ROOM = { all: 36, one: 2 };
const MISTAKES_LISTED = 10;

/** A cell is shaded by its share of the actual class, so that rare classes show as well as common ones. */
export function ConfusionMatrix({ confusion }: { confusion: Confusion }): VNode {
  return useMemo(() => {
    const totals = confusion.counts.map((row) => row.reduce((sum, count) => sum + count, 0));
    if (confusion.classes.length <= MOST_CLASSES_IN_TABLE) return <Matrix {...confusion} totals={totals} />;
    return (
      <div class="beside">
        <HeatMap confusion={confusion} totals={totals} />
        <Mistakes {...confusion} totals={totals} />
      </div>
    );
  }, [confusion]);
}

type Counts = Confusion & { readonly totals: readonly number[] };

function Matrix({ classes, counts, totals }: Counts): VNode {
  const cell = (count: number, actual: number, predicted: number): VNode => {
    const share = count / totals[actual]! || 0;
    const kind = count === 0 ? 'zero' : actual === predicted ? 'right' : 'wrong';
    return (
      <td
        key={predicted}
        class={kind}
        style={{ '--share': Math.sqrt(share) }}
        title={`${percent(share)} of ${classes[actual]!}`}
      >
        {whole(count)}
      </td>
    );
  };
  const dense = classes.length > 4;
  // Where a phone's columns cannot hold the names, letters stand for them, and a key has them in full.
  const longest = Math.max(...classes.flatMap((name) => (dense ? name : name.split(' '))).map(({ length }) => length));
  const keyed = longest > Math.max(ROOM.one, ROOM.all / (classes.length + 1));
  const letter = (i: number): VNode => <b class="letter">{String.fromCharCode(65 + i)}</b>;
  const heading = (i: number): VNode => (
    <>
      <span>{classes[i]}</span>
      {keyed && letter(i)}
    </>
  );
  return (
    <>
      <Scroller label="Counts by actual and predicted class">
        <table class={`matrix${dense ? ' dense' : ''}${keyed ? ' keyed' : ''}`}>
          <thead>
            <tr>
              <td />
              <th class="axis" colSpan={classes.length} scope="colgroup">
                Predicted
              </th>
              <td class="recall" />
            </tr>
            <tr>
              <th class="axis">Actual</th>
              {classes.map((_, i) => (
                <th key={i} scope="col">
                  {heading(i)}
                </th>
              ))}
              <th class="axis recall">Recall</th>
            </tr>
          </thead>
          <tbody>
            {counts.map((row, actual) => (
              <tr key={actual}>
                <th scope="row">{heading(actual)}</th>
                {row.map((count, predicted) => cell(count, actual, predicted))}
                <td class="recall">{percent(row[actual]! / totals[actual]!)}</td>
              </tr>
            ))}
          </tbody>
        </table>
      </Scroller>
      {keyed && (
        <ul class="key">
          {classes.map((name, i) => (
            <li key={i}>
              {letter(i)} <span>{name}</span>
            </li>
          ))}
        </ul>
      )}
    </>
  );
}

function Mistakes({ classes, counts, totals }: Counts): VNode {
  const mistakes = counts
    .flatMap((row, actual) => row.map((count, predicted) => ({ actual, predicted, count })))
    .filter(({ actual, predicted, count }) => actual !== predicted && count > 0)
    .sort((a, b) => b.count - a.count)
    .slice(0, MISTAKES_LISTED);
  if (mistakes.length === 0) return <p class="muted">The model makes no mistakes here.</p>;
  return (
    <Scroller label="The commonest mistakes">
      <table>
        <caption>The commonest mistakes</caption>
        <thead>
          <tr>
            <th>Actual</th>
            <th>Taken for</th>
            <th class="number">Count</th>
            <th class="number">Of its class</th>
          </tr>
        </thead>
        <tbody>
          {mistakes.map(({ actual, predicted, count }, i) => (
            <tr key={i}>
              <td class="text">{classes[actual]}</td>
              <td class="text">{classes[predicted]}</td>
              <td class="number">{whole(count)}</td>
              <td class="number">{percent(count / totals[actual]!)}</td>
            </tr>
          ))}
        </tbody>
      </table>
    </Scroller>
  );
}
