import type { VNode } from 'preact';
import type { Sample, Samples } from '../../src/view.js';
import { percent, tick, whole } from '../format.js';
import { Card } from '../ui/card.js';

export function SamplesPanel({ round, samples, legend }: Samples): VNode {
  const several = samples.some(({ kind }) => kind === 'map');
  return (
    <Card title="Sample predictions" note={`Round ${whole(round)}, on the server's own validation data`} wide>
      <ul class={several ? 'samples several' : 'samples'}>
        {samples.map((sample, i) => (
          <li key={i}>{sample.kind === 'map' ? <Maps {...sample} /> : <Labelled {...sample} />}</li>
        ))}
      </ul>
      {legend.length > 0 && (
        <p class="legend">
          {legend.map(({ name, colour }, i) => (
            <span key={i}>
              <span class="swatch square" style={{ backgroundColor: colour }} />
              {name}
            </span>
          ))}
        </p>
      )}
    </Card>
  );
}

function Maps({ input, truth, prediction }: Sample & { kind: 'map' }): VNode {
  return (
    <div>
      {Object.entries({ Input: input, Truth: truth, Prediction: prediction }).map(([role, url]) => (
        <figure key={role}>
          <img src={url} alt={role} />
          <figcaption class="muted">{role}</figcaption>
        </figure>
      ))}
    </div>
  );
}

function Labelled({ input, label, prediction, confidence }: Sample & { kind: 'label' }): VNode {
  const isClass = confidence !== undefined;
  const text = (value: string): string =>
    isClass || Number.isNaN(Number(value)) ? value : tick(Number(Number(value).toPrecision(4)));
  return (
    <figure>
      <img src={input} alt={`A picture labelled ${label}`} />
      <figcaption>
        <strong class={isClass && label !== prediction ? 'fault' : undefined}>{text(prediction)}</strong>{' '}
        {isClass && <span class="muted">{percent(confidence)}</span>}
        <small class="muted">{label === prediction ? 'Right' : `Actually ${text(label)}`}</small>
      </figcaption>
    </figure>
  );
}
