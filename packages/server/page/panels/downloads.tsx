import type { VNode } from 'preact';
import type { Link } from '../connection.js';
import { bytes, measure, measureName, whole } from '../format.js';
import { download } from '../session.js';
import { Card, Empty } from '../ui/card.js';
import { Icon } from '../ui/icons.js';
import { usePages } from '../ui/pages.js';
import type { Download, Downloads, Run } from '../view.js';

const PAGE = 7;
const TAG_NAMES = new Map([
  ['best', 'Best'],
  ['last', 'Last'],
  ['ema', 'Moving average'],
]);

interface Props {
  readonly downloads: Downloads;
  readonly searches: boolean;
  readonly run: Run;
  readonly link: Link;
}

export function DownloadsPanel({ downloads, searches, run, link }: Props): VNode {
  const { shown, pager } = usePages(downloads.models, PAGE);
  const links = (files: readonly Download[], of = ''): VNode => (
    <span class="files">
      {files.map((file) => (
        <FileLink key={file.label} file={file} of={of} link={link} />
      ))}
    </span>
  );
  return (
    <Card title="Checkpoints" note={link === 'report' && 'These links work while this file lies in its run folder.'}>
      {shown.length === 0 && (
        <Empty icon="download" title="No model">
          {run.status === 'running' &&
            (searches ? "The winner's are listed once the search ends." : 'Each finished round saves one.')}
        </Empty>
      )}
      <ul class="models">
        {shown.map(({ tags, round, score, files, note }) => (
          <li key={`${round} ${String(tags.includes('ema'))}`}>
            <div>
              <strong>Round {whole(round)}</strong>
              {tags.map((tag) => (
                <span key={tag} class={tag === 'best' ? 'tag best' : 'tag'}>
                  {TAG_NAMES.get(tag) ?? tag}
                </span>
              ))}
              <p class="muted">
                {[score !== null && run.best && `${measureName(run.best.measure)} ${measure(score)}`, note]
                  .filter(Boolean)
                  .join(' · ')}
              </p>
            </div>
            {links(files, ` of round ${round}`)}
          </li>
        ))}
      </ul>
      {pager}
      <div class="others">{links(downloads.others)}</div>
    </Card>
  );
}

function FileLink({ file, of, link }: { file: Download; of: string; link: Link }): VNode {
  const path = file.path.split('/').map(encodeURIComponent).join('/');
  const places = { open: `files/${path}`, report: `./${path}`, lost: undefined, closed: undefined };
  return (
    <a
      class="button"
      href={places[link]}
      download
      onClick={(event) => {
        if (link !== 'open') return;
        event.preventDefault();
        void download(path);
      }}
      title={`${file.path}, ${bytes(file.bytes)}`}
      aria-label={file.label + of}
    >
      <Icon name="download" />
      {file.label}
    </a>
  );
}
