import type { VNode } from 'preact';
import { percent, whole } from '../format.js';
import { Card } from '../ui/card.js';
import type { Sample, Samples } from '../view.js';

export function SamplesPanel({ round, samples, legend }: Samples): VNode {
  const several = samples.some(({ pictures }) => pictures.length > 1);
  return (
    <Card title="Sample predictions" note={`Round ${whole(round)}, on the server's own validation data`} wide>
      <ul class={several ? 'samples several' : 'samples'}>
        {samples.map((sample, i) => (
          <li key={i}>
            <div>
              {sample.pictures.map(({ role, url }) => (
                <figure key={role}>
                  <img src={url} alt={`${role} of sample ${i + 1}`} />
                  {several && <figcaption class="muted">{role}</figcaption>}
                </figure>
              ))}
            </div>
            <Verdict {...sample} />
          </li>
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

function Verdict({ label, prediction, confidence }: Sample): VNode | null {
  if (prediction === undefined) return null;
  const wrong = confidence !== undefined && label !== undefined && label !== prediction;
  return (
    <p>
      <strong class={wrong ? 'fault' : undefined}>{prediction}</strong>{' '}
      <span class="muted">{confidence !== undefined && percent(confidence)}</span>
      {label !== undefined && <small class="muted">{label === prediction ? 'Right' : `Actually ${label}`}</small>}
    </p>
  );
}
