// Remakes docs/dashboard.png from the demo's report. It needs a build, and Chromium on the path or in CHROMIUM.
import { execFileSync } from 'node:child_process';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath, pathToFileURL } from 'node:url';
import sharp from 'sharp';
import { launchChromium } from '../test/browser/chromium.js';

const root = fileURLToPath(new URL('..', import.meta.url));
const folder = mkdtempSync(join(tmpdir(), 'entente-screenshot-'));
const out = join(folder, 'penguins');
const browser = await launchChromium();
try {
  const parties = ['biscoe', 'dream', 'torgersen'].flatMap((name) => ['--party', `${name}=${name}.csv`]);
  const command = ['simulate', 'job.yaml', ...parties, '--validate', 'test.csv', '--baselines', '--out', out];
  execFileSync(process.execPath, [join(root, 'dist/cli/src/main.js'), ...command], {
    cwd: join(root, 'examples/penguins'),
    stdio: 'inherit',
  });

  const page = await browser.newPage({ viewport: { width: 1100, height: 800 }, deviceScaleFactor: 1.5 });
  await page.goto(pathToFileURL(join(out, 'report.html')).href);
  await page.locator('canvas').first().waitFor();
  const { y, height } = await page.getByRole('region', { name: 'Results by site' }).boundingBox();
  const picture = await page.screenshot({ fullPage: true, clip: { x: 0, y: 0, width: 1100, height: y + height + 15 } });
  await sharp(picture).png({ palette: true, colours: 128, dither: 0 }).toFile(join(root, 'docs/dashboard.png'));
} finally {
  await browser.close();
  rmSync(folder, { recursive: true });
}
