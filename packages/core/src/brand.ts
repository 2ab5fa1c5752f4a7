/**
 * Makes `instanceof type` true of the same class's objects from any copy of Entente, such as one that a plugin was
 * installed with. `name` is what the copies know the class by, so it never changes.
 */
export function brand(type: { readonly prototype: object }, name: string): void {
  const mark = Symbol.for(`entente.${name}`);
  Object.defineProperty(type.prototype, mark, { value: true });
  Object.defineProperty(type, Symbol.hasInstance, {
    value(this: unknown, value: unknown): boolean {
      // A subclass inherits this method, but not every object with the mark is one of its own.
      if (this !== type) return Function.prototype[Symbol.hasInstance].call(this, value);
      return typeof value === 'object' && value !== null && mark in value;
    },
  });
}
