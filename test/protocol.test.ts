import { describe, expect, test } from 'vitest';
import { bytesOf, floatTensor } from '#core';
import { encodeDescription, encodeIndex, PROTOCOL } from '#protocol';
import { federation, historyOf, weightsOf } from './support/federation.js';
import { rawParty } from './support/raw-party.js';

const JOB = {
  parties: ['bad', 'good'],
  rounds: 1,
  min_parties: 1,
  secure_aggregation: false,
  nn_define: [{ layer: 'Linear', out_features: 1, bias: false }],
  loss: { loss_fn: 'MSELoss' },
  dataset: { label: 'y', scaling: { a: { mean: 0, deviation: 1 }, b: { mean: 0, deviation: 1 } } },
};
const COLUMNS = ['a', 'b'].map((name) => ({ name, kind: 'number', categories: [] }));
const DESCRIPTION = encodeDescription({ columns: COLUMNS, rowShape: [], label: 'y', classes: [], labelShape: [1] });
const PREPARED = JSON.stringify({ summedExtras: [], individualExtras: [], needs: [], strategy: '', predicts: false });

/** Joins, prepares, and resolves with the party and its first training task's id. */
async function atWork(address, name) {
  const party = rawParty(address, name);
  await party.next('offer');
  party.send('join', {
    description: DESCRIPTION,
    detailsJson: '{"validates":false}',
    sharesMeasures: false,
    constants: [],
  });
  party.send('result', { taskId: (await party.next('task')).id, tensors: [], ownMeasures: {}, outputJson: PREPARED });
  const { id } = await party.next('task');
  const update = ({ name = '0.weight', values = [1, 2], shape = [1, 2], taskId = id, frame = {}, ...facts } = {}) => {
    const tensor = { ...floatTensor(values), shape };
    const outputJson = JSON.stringify({ savedState: false, report: { rows: 10, loss: 1, measures: {}, ...facts } });
    const tensors = encodeIndex(new Map([[name, tensor]]));
    party.send('result', { taskId, tensors, outputJson, ownMeasures: {} }, { payload: bytesOf(tensor), ...frame });
  };
  return { ...party, update };
}

async function round() {
  const site = federation();
  const server = await site.serve(JOB);
  const [bad, good] = await Promise.all(JOB.parties.map((name) => atWork(server.address, name)));
  const outcome = async () => {
    await server.log.says(/^Round 1\/1/);
    return { parties: historyOf(site.out)[0].parties, weights: [...(await weightsOf(site.out)).get('0.weight').data] };
  };
  return { server, bad, good, outcome };
}

describe('an update', () => {
  test.each([
    ['NaN', { values: [NaN, 0] }, /"0.weight" holds NaN/],
    ['an infinity', { values: [0, -Infinity] }, /"0.weight" holds NaN or an infinity/],
    ['another name', { name: '1.weight' }, /"1.weight".* in place of "0.weight"/],
    ['another shape', { shape: [2, 1] }, /\[2, 1\].* in place of .*\[1, 2\]/],
    ['a huge shape', { shape: [2 ** 20, 2 ** 20] }, /1048576/],
    ['too few bytes', { values: [1] }, /bytes are not as many/],
    ['too many bytes', { values: [1, 2, 3] }, /bytes are not as many/],
    ['no end', { frame: { more: true } }, /bytes are not as many/],
    ['no rows', { rows: 0 }, /claims 0 rows/],
    ['too many rows', { rows: 2 ** 50 }, /claims \d+ rows/],
    ['no loss', { loss: NaN }, /malformed \(report\.loss/],
    ['a measure that is no number', { measures: { drift: Infinity } }, /malformed \(report\.measures\.drift/],
  ])('with %s is rejected, logged by name, and leaves the model alone', async (_, fault, reason) => {
    const { server, bad, good, outcome } = await round();
    bad.update(fault);
    expect((await bad.next('rejection')).text).toMatch(reason);
    good.update({ values: [3, 4] });
    expect(await outcome()).toEqual({ parties: ['good'], weights: [3, 4] });
    expect(server.log.entries).toContainEqual(
      expect.objectContaining({ level: 'warn', event: 'rejected', party: 'bad' }),
    );
  });

  test('that is stale, half sent or repeated counts once, whole', async () => {
    const { bad, good, outcome } = await round();
    bad.update({ values: [100, 100], taskId: 'an earlier task' });
    bad.update({ values: [200], frame: { more: true } });
    bad.update({ values: [1], frame: { more: true } });
    bad.send(undefined);
    bad.send(undefined, undefined, { payload: bytesOf(floatTensor([2])) });
    bad.update({ values: [300, 300] });
    good.update({ values: [3, 4] });
    expect(await outcome()).toEqual({ parties: ['bad', 'good'], weights: [2, 3] });
  });
});

describe('a session', () => {
  test('uses the newest protocol that both ends speak, and says who must upgrade if there is none', async () => {
    const { address } = await federation().serve(JOB);
    const future = PROTOCOL.newest + 1;
    expect((await rawParty(address, 'good', { newestProtocol: future }).next('offer')).protocol).toBe(PROTOCOL.newest);
    const refusal = await rawParty(address, 'bad', { oldestProtocol: future, newestProtocol: future }).next('refusal');
    expect(refusal).toMatchObject({ code: 'version', text: expect.stringMatching(/Upgrade Entente at the server/) });
  });

  test('ends on a message out of turn, and on one that is too large', async () => {
    const { address } = await federation().serve(JOB);
    const early = rawParty(address, 'bad');
    early.send('result', { taskId: '', outputJson: '', tensors: [], ownMeasures: {} });
    expect((await early.next('refusal')).text).toMatch(/out of turn/);
    const large = rawParty(address, 'good');
    large.send(undefined, undefined, { payload: new Uint8Array(17 << 20) });
    await expect(large.next('task')).rejects.toThrow(/RESOURCE_EXHAUSTED/);
  });

  test('replaces the one that the same party held before', async () => {
    const { address } = await federation().serve(JOB);
    const first = rawParty(address, 'good');
    await first.next('offer');
    const ended = new Promise((resolve) => first.call.once('status', resolve));
    await rawParty(address, 'good').next('offer');
    expect(await ended).toMatchObject({ code: 0 });
  });
});
