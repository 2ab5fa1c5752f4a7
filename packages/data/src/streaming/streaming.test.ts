import { describe, expect, it } from 'vitest';
import { Random } from '#core';
import { augmentSetting, changeOf, place } from './augment.js';
import { ReadAhead } from './read-ahead.js';

describe('reading ahead', () => {
  const recording = (rowValues) => {
    const loaded = [];
    const load = async (position) => {
      loaded.push(position);
      if (position === 13) throw new Error('damaged');
      return 10 * position;
    };
    return { loaded, ahead: new ReadAhead(load, rowValues) };
  };

  it('starts a bounded number of rows before they are read, and loads none twice', async () => {
    const { loaded, ahead } = recording(2 ** 19);
    ahead.expect(Uint32Array.of(9, 8, 7, 6, 5, 4, 3, 2, 1));
    expect(loaded).toEqual([9, 8, 7, 6]);
    expect(await ahead.take(Uint32Array.of(9, 8))).toEqual([90, 80]);
    expect(loaded).toEqual([9, 8, 7, 6, 5, 4]);
    expect(await ahead.take(Uint32Array.of(7, 6, 5, 4, 3, 2))).toEqual([70, 60, 50, 40, 30, 20]);
    expect(loaded).toEqual([9, 8, 7, 6, 5, 4, 3, 2, 1]);
  });

  it('gives rows that were not expected, and reports a failure only when its row is read', async () => {
    const { ahead } = recording(1);
    ahead.expect(Uint32Array.of(1, 2, 13));
    expect(await ahead.take(Uint32Array.of(0, 1, 1, 2))).toEqual([0, 10, 10, 20]);
    await expect(ahead.take(Uint32Array.of(13))).rejects.toThrow('damaged');
  });
});

describe('augmentation', () => {
  /** What becomes of the square 1 2 / 3 4 over many rows. */
  const outcomes = (settings, source = { height: 2, width: 2, data: Float32Array.of(1, 2, 3, 4) }) => {
    const seen = Array.from({ length: 200 }, (_, row) => {
      const target = { height: 2, width: 2, data: new Float32Array(4) };
      place(source, target, changeOf(augmentSetting.parse(settings), new Random('epoch'), row), { fill: 9 });
      return target.data.join('');
    });
    return [...new Set(seen)].sort();
  };

  it.each([
    [{}, ['1234']],
    [{ flip: 'horizontal' }, ['1234', '2143']],
    [{ flip: 'vertical' }, ['1234', '3412']],
    [{ turn: true }, ['1234', '2413', '3142', '4321']],
    [{ turn: true, flip: 'horizontal' }, ['1234', '1324', '2143', '2413', '3142', '3412', '4231', '4321']],
    [{ crop: 1 }, ['1234', '2949', '3499', '4999', '9193', '9399', '9912', '9929', '9991']],
  ])('%j gives just these', (settings, wanted) => expect(outcomes(settings)).toEqual(wanted));

  it("crops from the source's margin where it has one", () => {
    const seen = outcomes(
      { crop: 1 },
      { height: 4, width: 4, data: Float32Array.from({ length: 16 }, (_, i) => i % 8) },
    );
    expect(seen).toContain('0145');
    expect(seen.join()).not.toContain('9');
  });

  it('keeps brightness within its range, and changes nothing outside training', () => {
    const settings = augmentSetting.parse({ brightness: 0.2, turn: true });
    const gains = Array.from({ length: 300 }, (_, row) => changeOf(settings, new Random(1), row).gain);
    expect([Math.min(...gains), Math.max(...gains)]).toEqual([expect.closeTo(0.8, 1), expect.closeTo(1.2, 1)]);
    expect(changeOf(settings, undefined, 3)).toEqual(changeOf(undefined, new Random(1), 3));
  });
});
