import { createHash, createPrivateKey, createPublicKey, generateKeyPairSync, type KeyObject } from 'node:crypto';
import { chmod, stat } from 'node:fs/promises';
import { EntenteError, fileError, OWNER_ONLY_FILE, readIfPresent, writeAtomic } from '#core';

/** A new private key on P-256, which every TLS library and FIPS 186 allow. */
export function newKey(): KeyObject {
  // Node 20 can deadlock while exporting a key object that came straight from the generator.
  const { privateKey } = generateKeyPairSync('ec', {
    namedCurve: 'P-256',
    privateKeyEncoding: { type: 'pkcs8', format: 'pem' },
    publicKeyEncoding: { type: 'spki', format: 'pem' },
  });
  return createPrivateKey(privateKey);
}

/** A private key as PEM. */
export function keyText(key: KeyObject): string {
  return key.export({ type: 'pkcs8', format: 'pem' }).toString();
}

/** The public half of a key, as a DER SubjectPublicKeyInfo. */
export function publicBytes(key: KeyObject): Buffer {
  return (key.type === 'public' ? key : createPublicKey(key)).export({ type: 'spki', format: 'der' });
}

/** The SHA-256 of a key's public half, in hexadecimal. It stays the same when a certificate is renewed. */
export function keyFingerprint(key: KeyObject): string {
  return createHash('sha256').update(publicBytes(key)).digest('hex');
}

/** Reads a PEM private key, or returns undefined if there is no such file. */
export async function readKey(path: string): Promise<KeyObject | undefined> {
  const bytes = await readIfPresent('identity', path);
  if (!bytes) return undefined;
  if (bytes.includes('ENCRYPTED')) {
    throw new EntenteError('identity', `${path} has a passphrase. Give a copy without one, made by "openssl pkey".`);
  }
  try {
    return createPrivateKey(bytes);
  } catch (cause) {
    throw new EntenteError('identity', `${path} is not a private key in PEM form. Restore it from a copy.`, { cause });
  }
}

/** Reads a key that Entente saved, and takes back any access that copying or mounting it gave to others. */
export async function readSavedKey(path: string): Promise<KeyObject | undefined> {
  const key = await readKey(path);
  try {
    if (key && ((await stat(path)).mode & 0o077) !== 0) await chmod(path, OWNER_ONLY_FILE);
  } catch (error) {
    throw fileError('identity', path, error);
  }
  return key;
}

/** Makes a key, and returns it once it is safely stored. */
export async function saveNewKey(path: string): Promise<KeyObject> {
  const key = newKey();
  await writeAtomic(path, keyText(key), { mode: OWNER_ONLY_FILE });
  return key;
}
