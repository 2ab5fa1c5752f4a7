import { z } from 'zod';
import { EntenteError, parseSettings } from '#core';
import { keyOf, tidy } from '../names.js';
import { spellingsSetting } from './recode-setting.js';

type Flags = Readonly<Record<string, string>>;

/** By the columns' names, as they were typed. */
export interface Edits {
  readonly recode: ReadonlyMap<string, ReadonlyMap<string, string>>;
  readonly convert: ReadonlyMap<string, (value: number) => number>;
}

const EDIT_KEY = /^(recode|convert)(?:\.(.*))?$/s;

const NUMBER = String.raw`\d*\.?\d+(?:e[+-]?\d+)?`;

const FORMULA = new RegExp(String.raw`^(?:x|\(x([+-]${NUMBER})\))((?:[*/]${NUMBER})*)([+-]${NUMBER})?$`);

/** Takes the edits out of a party's flags. */
export function parseEdits(flags: Flags): { edits: Edits | undefined; others: Flags } {
  const edits = {
    recode: new Map<string, Map<string, string>>(),
    convert: new Map<string, (value: number) => number>(),
  };
  const others: [string, string][] = [];
  const seen = new Set<string>();
  for (const [key, text] of Object.entries(flags)) {
    const [, kind, column] = EDIT_KEY.exec(key) ?? [];
    if (kind === undefined) others.push([key, text]);
    else if (!column) throw usage(key, 'name the column, as in recode.sex=Male:M,Female:F or convert.glucose=x*18.');
    else if (seen.has(keyOf(key))) throw usage(key, 'it is given twice. Remove one.');
    else if (kind === 'recode') edits.recode.set(column, parseSpellings(key, text));
    else edits.convert.set(column, parseFormula(key, text));
    seen.add(keyOf(key));
  }
  return { edits: edits.recode.size + edits.convert.size > 0 ? edits : undefined, others: Object.fromEntries(others) };
}

function usage(key: string, fault: string): EntenteError {
  return new EntenteError('usage', `--data-format ${key}: ${fault}`);
}

function parseSpellings(key: string, text: string): Map<string, string> {
  const malformed = usage(key, 'give OLD:NEW,OLD:NEW or, for values with a comma or a colon, {"OLD":"NEW"}.');
  let given: unknown;
  if (text.startsWith('{')) {
    try {
      given = JSON.parse(text);
    } catch {
      throw malformed;
    }
  } else {
    const pairs = text.split(',').map((pair) => pair.split(':'));
    if (pairs.some(({ length }) => length !== 2)) throw malformed;
    if (new Set(pairs.map(([from]) => from)).size < pairs.length)
      throw usage(key, 'a value is listed twice. Remove one.');
    given = Object.fromEntries(pairs);
  }
  const spellings = parseSettings(spellingsSetting(z.string()), given, `--data-format ${key}`, 'usage');
  return new Map(Object.entries(spellings).map(([from, to]) => [keyOf(from), tidy(to)]));
}

function parseFormula(key: string, text: string): (value: number) => number {
  const [whole, before = '0', steps = '', after = '0'] = FORMULA.exec(text.replaceAll(' ', '')) ?? [];
  const factor = (steps.match(/[*/][^*/]+/g) ?? []).reduce(
    (product, step) => (step.startsWith('*') ? product * Number(step.slice(1)) : product / Number(step.slice(1))),
    1,
  );
  if (whole === undefined || !Number.isFinite(factor) || factor === 0) {
    throw usage(key, 'give a formula such as x*18, x/2.2046, x*1.8+32 or (x-32)/1.8.');
  }
  const [shift, offset] = [Number(before), Number(after)];
  return (value) => (value + shift) * factor + offset;
}
