import type { ResolveHook } from 'node:module';

/** A hook for Node's module loader: whoever imports Entente gets the copy that this file belongs to. */
export const resolve: ResolveHook = (specifier, context, next) =>
  next(specifier, specifier.startsWith('entente/') ? { ...context, parentURL: import.meta.url } : context);
