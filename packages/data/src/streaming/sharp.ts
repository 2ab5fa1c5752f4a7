type Sharp = (typeof import('sharp'))['default'];

let loading: Promise<Sharp> | undefined;

/** `sharp` is large, so it is loaded on first use. Its own cache would only hold pictures that are not read again. */
export function loadSharp(): Promise<Sharp> {
  return (loading ??= import('sharp').then(({ default: sharp }) => {
    sharp.cache(false);
    return sharp;
  }));
}
