// The token stays in this tab's storage, which no other port of the host can read, and travels only in a header.
const KEY = 'token';

export function keepToken(token: string): void {
  sessionStorage.setItem(KEY, token);
}

/** Takes the token out of a link that signs in, and says whether there was one. A fragment never leaves the browser. */
export function takeTokenFromLink(): boolean {
  const token = /^#token=(\w+)$/.exec(location.hash)?.[1];
  if (token === undefined) return false;
  keepToken(token);
  history.replaceState(null, '', location.pathname);
  return true;
}

export function ask(path: string, signal: AbortSignal | null = null): Promise<Response> {
  const token = sessionStorage.getItem(KEY);
  return fetch(path, { headers: token === null ? {} : { authorization: `Bearer ${token}` }, signal });
}

export async function download(path: string): Promise<void> {
  const response = await ask(`passes/${path}`).catch(() => undefined);
  // The page already tells of a server that is away.
  if (!response?.ok) return;
  const href = `files/${path}?pass=${await response.text()}`;
  Object.assign(document.createElement('a'), { href, download: '' }).click();
}
