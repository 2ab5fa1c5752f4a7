import type { ClientRunFolder } from '#client';
import type { Sides } from '../accepted-job.js';
import { keyedDigest, type NoiseSecret } from './noise-keys.js';

type SideFingerprints = Pick<Sides, 'fingerprint' | 'fileFingerprint'>;

const KEYED = 'keyed-';

/**
 * Fingerprints for a state folder that others will see. Whoever knew all rows but one could try that one's values
 * against a plain digest. The run's record is brought to the same form.
 */
export async function concealFingerprints(
  run: ClientRunFolder,
  plain: SideFingerprints,
  { secret }: NoiseSecret,
): Promise<SideFingerprints> {
  const prefix = `${KEYED}${keyedDigest(secret, 'name', '').slice(0, 8)}-`;
  // What follows the digest says how the rows were split.
  const conceal = (text: string): string =>
    text.replace(/^.*?(?= less a |$)/s, (digest) => prefix + keyedDigest(secret, 'data', digest));
  const fingerprint = conceal(plain.fingerprint);
  const fileFingerprint = plain.fileFingerprint && conceal(plain.fileFingerprint);
  // One that was made with another secret cannot be compared.
  const renew = (noted: string, now = noted): string =>
    noted.startsWith(prefix) ? noted : noted.startsWith(KEYED) ? now : conceal(noted);
  const { record } = run;
  if (record) {
    await run.note({
      ...record,
      fingerprint: renew(record.fingerprint, fingerprint),
      validation: record.validation && renew(record.validation, fileFingerprint),
    });
  }
  return { fingerprint, fileFingerprint };
}
