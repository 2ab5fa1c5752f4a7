import { EntenteError, quote } from '#core';

/**
 * A copy of what a plugin's `server` hands over. JSON would turn NaN into null and a typed array into an object, and
 * the parties, or a resumed run, would then silently work on something else.
 */
export function plainCopy<T>(value: T, verb: 'sends' | 'commits' | 'returns'): T {
  const paths = new Map<unknown, string>();
  // The second argument has already been through any toJSON.
  const text = JSON.stringify(value, function (this: Record<string, unknown>, key) {
    const [item, parent] = [this[key], paths.get(this)];
    const path = Array.isArray(this) ? `${parent}[${key}]` : parent ? `${parent}.${key}` : key;
    if (typeof item === 'object') paths.set(item, path);
    if (isPlain(item) || (item === undefined && !Array.isArray(this))) return item;
    const message = `What the workflow ${verb} is not plain JSON${path && ` (see ${quote(path)})`}. Use null for NaN, and Array.from for a typed array or a Map.`;
    throw new EntenteError('plugin', message);
  }) as string | undefined;
  return text === undefined ? value : (JSON.parse(text) as T);
}

function isPlain(value: unknown): boolean {
  if (typeof value !== 'object')
    return typeof value === 'string' || typeof value === 'boolean' || Number.isFinite(value);
  return (
    value === null || Array.isArray(value) || [Object.prototype, null].includes(Object.getPrototypeOf(value) as object)
  );
}
