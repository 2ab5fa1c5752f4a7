import { chmodSync, chownSync, lstatSync, mkdirSync, readdirSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeEach, describe, expect, test } from 'vitest';
import { claimFolder } from '#core';
import { start, succeed } from './support/command.js';
import { ISLANDS, penguins, writeJob } from './support/federation.js';
import { scratch } from './support/scratch.js';

const modeOf = (...path) => lstatSync(join(...path)).mode & 0o7777;
const within = (folder) => readdirSync(folder, { recursive: true, encoding: 'utf8' });
const openIn = (folder) => within(folder).filter((name) => modeOf(folder, name) & 0o077);

beforeEach(() => {
  const before = process.umask(0);
  return () => void process.umask(before);
});

test("under any umask, all that a server and its parties write is their owner's alone", async () => {
  const [job, folder] = [writeJob(scratch(), { rounds: 1 }), scratch()];
  const [out, federation] = [join(folder, 'run'), join(folder, 'federation')];
  const server = start(['server', job, '--out', out, '--federation', federation, '--listen', '127.0.0.1:0']);
  await server.says(/Listening on/);
  const party = (name) => {
    const own = ['--state', join(folder, name), '--profile', join(folder, 'profiles', name), '--tensorboard'];
    return succeed('client', '--invite', join(federation, `invites/${name}.invite`), '--data', penguins(name), ...own);
  };
  await Promise.all(ISLANDS.map(party));
  expect(await server.ended).toMatchObject({ code: 0 });
  await succeed('predict', out, '--data', penguins('test'), '--out', join(folder, 'predictions.csv'));
  expect(within(folder)).toEqual(expect.arrayContaining(['run/report.html', 'dream/party.json', 'profiles/dream']));
  expect(openIn(folder)).toEqual([]);

  // An export is made to be handed on.
  await succeed('export', out, '--out', join(folder, 'served/model.onnx'));
  expect(openIn(folder)).toEqual(['served', 'served/model.onnx']);
});

describe('a folder that others can read', () => {
  const claim = async (path) => (await claimFolder(path, { marker: 'run.json', noun: 'a run folder' }))();
  function openFolder(mode, file = 'run.json') {
    const path = join(scratch(), 'run');
    mkdirSync(path);
    writeFileSync(join(path, file), '');
    chmodSync(path, mode);
    return path;
  }

  test('is closed if it is ours, through a link too', async () => {
    const [path, link] = [openFolder(0o755), join(scratch(), 'link')];
    symlinkSync(path, link);
    await claim(link);
    expect(modeOf(path)).toBe(0o700);
  });

  test("is left as it is if it holds somebody's other files", async () => {
    const [foreign, hidden] = [openFolder(0o755, 'thesis.tex'), openFolder(0o755, '.profile')];
    await expect(claim(foreign)).rejects.toThrow('is not a run folder');
    await claim(hidden);
    expect([modeOf(foreign), modeOf(foreign, 'thesis.tex'), modeOf(hidden)]).toEqual([0o755, 0o666, 0o755]);
  });

  test('has our files closed instead if it is shared, and no link is followed', async () => {
    const [path, elsewhere] = [openFolder(0o1777), openFolder(0o755)];
    symlinkSync(elsewhere, join(path, 'link'));
    await claim(path);
    expect([modeOf(path), modeOf(path, 'run.json'), modeOf(elsewhere)]).toEqual([0o1777, 0o600, 0o755]);
  });

  test.runIf(process.geteuid?.() === 0)("has our files closed instead if it is another owner's volume", async () => {
    const path = openFolder(0o2775);
    chownSync(path, 4321, 4321);
    await claim(path);
    expect([modeOf(path), modeOf(path, 'run.json')]).toEqual([0o2775, 0o600]);
  });
});
