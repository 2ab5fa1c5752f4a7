import { existsSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { chromium } from 'playwright-core';

const QUIET = ['--disable-background-networking', '--disable-component-update', '--disable-sync', '--disable-quic'];

/** Starts the machine's own Chromium. Playwright downloads none. */
export function launchChromium() {
  const places = (process.env.PATH ?? '').split(delimiter);
  const candidates = ['chromium', 'chromium-browser'].flatMap((name) => places.map((place) => join(place, name)));
  const executablePath = process.env.CHROMIUM ?? candidates.find(existsSync);
  if (!executablePath) throw new Error('Chromium is missing. Put it on the PATH, or set CHROMIUM to its program.');
  return chromium.launch({ executablePath, args: QUIET });
}
