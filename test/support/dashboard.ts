import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { onTestFinished } from 'vitest';
import { serveDashboard } from 'entente/server';
import { recorder } from './federation.js';

export const TOKEN = 'correct-horse-battery-staple';

/** Text that would run, or swallow the rest of the page, if it were ever taken for markup. */
export const MARKUP = '</script><!--<img src=x onerror=alert(1)>$&';

/** A dashboard on a free port of this machine, which is closed when the test ends. */
export async function dashboardOf(folder, options = {}) {
  const dashboard = await serveDashboard({ folder, listen: '127.0.0.1:0', log: recorder(), ...options });
  onTestFinished(() => dashboard.close());
  return dashboard;
}

/** `fetch` for a path of a dashboard, with its token. */
export function signedIn({ url, token }) {
  return (path = '', options = {}) =>
    fetch(new URL(path, url), { headers: { authorization: `Bearer ${token}` }, ...options });
}

/** The view inside a page. */
export function viewIn(html) {
  return JSON.parse(/<script id="start" type="application\/json">(.*?)<\/script>/s.exec(html)[1]).view;
}

export function reportOf(out) {
  return viewIn(readFileSync(join(out, 'report.html'), 'utf8'));
}

/** Changes some keys of a JSON file in a run folder. */
export function amend(out, name, changes) {
  const path = join(out, name);
  writeFileSync(path, JSON.stringify({ ...JSON.parse(readFileSync(path, 'utf8')), ...changes }));
}
