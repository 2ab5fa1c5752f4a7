import { z } from 'zod';
import { EntenteError, type ErrorCode } from './errors.js';
import { isRecord } from './json.js';
import { listOf, nearest, quote } from './text.js';

type Issue = z.core.$ZodIssue;

/** A wait, no longer than a timer can hold. */
export const seconds = z.number().positive().max(2_000_000);

/**
 * Checks what a user wrote against a schema and fills in the defaults. `section` is the path to `value`, such as
 * `trainer`. The error names the key; with `z.strictObject` it names the nearest known key for an unknown one.
 */
export function parseSettings<T>(schema: z.ZodType<T>, value: unknown, section: string, code: ErrorCode = 'job'): T {
  const result = schema.safeParse(value, { error: explain });
  if (result.success) return result.data;
  const issue = mostUseful(result.error.issues);
  const place = issue.path.reduce<string>(
    (path, key) => (typeof key === 'number' ? `${path}[${key}]` : path ? `${path}.${String(key)}` : String(key)),
    section,
  );
  throw new EntenteError(code, place ? `${place}: ${issue.message}` : issue.message);
}

function mostUseful(issues: readonly Issue[]): Issue {
  // A misspelt key also shows up as a missing one, and the misspelling is the cause.
  const issue = issues.find(({ code }) => code === 'unrecognized_keys') ?? issues[0]!;
  if (issue.code === 'invalid_key') return { ...issue, message: issue.issues[0]!.message };
  if (issue.code !== 'invalid_union') return issue;
  const ofRightType = issue.errors.filter((branch) => !branch.some(isWrongKindOfValue));
  if (ofRightType.length !== 1) return issue;
  const inner = mostUseful(ofRightType[0]!);
  return { ...inner, path: [...issue.path, ...inner.path] };
}

function isWrongKindOfValue({ code, path }: Issue): boolean {
  return path.length === 0 && (code === 'invalid_type' || code === 'invalid_value');
}

const TYPE_NAMES: Record<string, string> = {
  array: 'a list',
  tuple: 'a list',
  object: 'a section of keys and values',
  record: 'a section of keys and values',
  string: 'text',
  boolean: 'true or false',
  int: 'a whole number',
  number: 'a number',
};

function expectation(issue: Issue | z.core.$ZodRawIssue): string[] {
  if (issue.code === 'invalid_type') return [TYPE_NAMES[issue.expected] ?? issue.expected];
  if (issue.code === 'invalid_value') return issue.values.map(show);
  return issue.code === 'invalid_union' ? issue.errors.flat().flatMap(expectation) : [];
}

function explain(issue: z.core.$ZodRawIssue): string | undefined {
  if (issue.code === 'unrecognized_keys') {
    const known = issue.inst instanceof z.ZodObject ? Object.keys(issue.inst.shape) : [];
    const key = issue.keys[0]!;
    const guess = nearest(key, known);
    if (guess === undefined) return `unknown key ${quote(key)}. It takes no settings.`;
    return `unknown key ${quote(key)}. The nearest known key is "${guess}". The keys are ${listOf(known, 30)}.`;
  }
  if ((issue.code === 'too_small' || issue.code === 'too_big') && typeof issue.input === 'number') {
    const [limit, inclusive, exclusive] =
      issue.code === 'too_small' ? [issue.minimum, 'at least', 'above'] : [issue.maximum, 'at most', 'below'];
    return `must be ${issue.inclusive ? inclusive : exclusive} ${String(limit)}, not ${issue.input}.`;
  }
  const wanted = [...new Set(expectation(issue))].join(' or ');
  if (!wanted) return undefined;
  return issue.input === undefined ? `is missing. Give ${wanted}.` : `must be ${wanted}, not ${show(issue.input)}.`;
}

function show(value: unknown): string {
  if (typeof value === 'string') return quote(value);
  if (Array.isArray(value)) return 'this list';
  return isRecord(value) ? 'a section' : String(value);
}
