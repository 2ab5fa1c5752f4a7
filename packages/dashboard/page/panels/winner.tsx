import type { VNode } from 'preact';
import type { Search } from '../../src/view.js';
import { command } from '../format.js';
import { Card } from '../ui/card.js';
import { settingsText } from './leaderboard.js';

export function WinnerPanel({ search, folder }: { search: Search; folder: string }): VNode {
  const winner = search.configurations.find(({ id }) => id === search.winner);
  const note = `Configuration ${search.winner!}${winner?.values.length ? `: ${settingsText(search, winner)}` : ''}`;
  const steps = {
    'Check it on rows that the search has not seen': command('evaluate', folder, '--data', 'FILE'),
    Predict: command('predict', folder, '--data', 'FILE', '--out', 'predictions.csv'),
    Export: command('export', folder, '--out', 'model.onnx'),
    'Train it again as a plain job': command('server', `${folder}/winner.job.json`, '--out', 'winner'),
  };
  return (
    <Card title="Take the winner" note={note} wide>
      <dl class="steps">
        {Object.entries(steps).map(([purpose, line]) => (
          <div key={purpose}>
            <dt>{purpose}</dt>
            <dd>
              <code>{line}</code>
            </dd>
          </div>
        ))}
      </dl>
      <p class="aside muted">
        The search's folder, <code>{folder}</code>, stands for the winner, and <code>{folder}/configs/N</code> for
        configuration N. The winner's score is the best of many, and so flatters it.
      </p>
    </Card>
  );
}
