import type * as X509 from '@peculiar/x509';
import { webcrypto, X509Certificate, type KeyObject } from 'node:crypto';
import { isIP } from 'node:net';
import { EntenteError } from '#core';
import { publicBytes } from './keys.js';

export const DAY_MS = 86_400_000;
/** Certificates start this long ago, so that a peer whose clock or time zone is wrong accepts them. */
const BACKDATING_MS = DAY_MS;

/** A certificate authority. */
export interface Authority {
  readonly key: KeyObject;
  readonly certificate: X509Certificate;
}

/** What a certificate says. */
export interface Subject {
  readonly name: string;
  readonly key: KeyObject;
  readonly lifetimeMs: number;
  /** Makes it a certificate for serving at these hosts. Without them it is good only for calling. */
  readonly hosts?: readonly string[];
}

async function library(): Promise<typeof X509> {
  await import('reflect-metadata');
  return import('@peculiar/x509');
}

type SigningAlgorithm = Readonly<{ name: string; hash?: string; namedCurve?: string }>;

const SIGNING: Partial<Record<string, SigningAlgorithm>> = {
  prime256v1: { name: 'ECDSA', namedCurve: 'P-256', hash: 'SHA-256' },
  secp384r1: { name: 'ECDSA', namedCurve: 'P-384', hash: 'SHA-384' },
  secp521r1: { name: 'ECDSA', namedCurve: 'P-521', hash: 'SHA-512' },
  rsa: { name: 'RSASSA-PKCS1-v1_5', hash: 'SHA-256' },
  ed25519: { name: 'Ed25519' },
};

/** How this key signs certificates. Throws if it cannot. */
export function signingAlgorithm(key: KeyObject): SigningAlgorithm {
  const { namedCurve, modulusLength = Infinity } = key.asymmetricKeyDetails ?? {};
  const algorithm = SIGNING[namedCurve ?? key.asymmetricKeyType ?? ''];
  if (algorithm && modulusLength >= 2048) return algorithm;
  const kinds = 'P-256, P-384, P-521, Ed25519, or RSA of 2048 bits or more';
  throw new EntenteError('identity', `This kind of key cannot sign certificates. Use ${kinds}.`);
}

interface Draft {
  readonly subject: Subject;
  readonly signer: KeyObject;
  /** Undefined if the subject signs for itself. */
  readonly issuer?: X509.Name;
  readonly extensions: readonly X509.Extension[];
}

async function sign(x509: typeof X509, { subject, signer, issuer, extensions }: Draft): Promise<X509Certificate> {
  const algorithm = signingAlgorithm(signer);
  const secret = signer.export({ type: 'pkcs8', format: 'der' });
  const name = new x509.Name([{ CN: [{ utf8String: subject.name }] }]);
  const publicKey = new x509.PublicKey(publicBytes(subject.key));
  const made = await x509.X509CertificateGenerator.create({
    subject: name,
    issuer: issuer ?? name,
    notBefore: new Date(Date.now() - BACKDATING_MS),
    // Certificates count in whole seconds.
    notAfter: new Date(Math.ceil((Date.now() + subject.lifetimeMs) / 1000) * 1000),
    publicKey,
    signingAlgorithm: algorithm,
    signingKey: await webcrypto.subtle.importKey('pkcs8', secret, algorithm, false, ['sign']),
    extensions: [...extensions, await x509.SubjectKeyIdentifierExtension.create(publicKey)],
  });
  return new X509Certificate(Buffer.from(made.rawData));
}

/** A self-signed certificate for an authority that can certify peers, but no further authority. */
export async function authorityCertificate(subject: Subject): Promise<X509Certificate> {
  const x509 = await library();
  const extensions = [
    new x509.BasicConstraintsExtension(true, 0, true),
    new x509.KeyUsagesExtension(x509.KeyUsageFlags.keyCertSign, true),
  ];
  return sign(x509, { subject, signer: subject.key, extensions });
}

/** A certificate for one end of a TLS connection. Neither end can pose as the other with it. */
export async function issueCertificate(authority: Authority, subject: Subject): Promise<X509Certificate> {
  const x509 = await library();
  const issuer = new x509.X509Certificate(authority.certificate.raw);
  const issuerId = issuer.getExtension(x509.SubjectKeyIdentifierExtension)?.keyId;
  const hosts = subject.hosts?.map((value) => ({ type: isIP(value) ? ('ip' as const) : ('dns' as const), value }));
  const extensions = [
    new x509.BasicConstraintsExtension(false, undefined, true),
    new x509.KeyUsagesExtension(x509.KeyUsageFlags.digitalSignature, true),
    new x509.ExtendedKeyUsageExtension([hosts ? x509.ExtendedKeyUsage.serverAuth : x509.ExtendedKeyUsage.clientAuth]),
    ...(hosts ? [new x509.SubjectAlternativeNameExtension(hosts)] : []),
    ...(issuerId === undefined ? [] : [new x509.AuthorityKeyIdentifierExtension(issuerId)]),
  ];
  return sign(x509, { subject, signer: authority.key, issuer: issuer.subjectName, extensions });
}

/** When a certificate expires, in milliseconds since 1970. */
export function expiryOf(certificate: X509Certificate): number {
  return Date.parse(certificate.validTo);
}

/** Whether a certificate is valid now. Ours start a day early and are renewed half-way, which allows for wrong clocks. */
export function isCurrent(certificate: X509Certificate): boolean {
  return Date.parse(certificate.validFrom) <= Date.now() && Date.now() <= expiryOf(certificate);
}
