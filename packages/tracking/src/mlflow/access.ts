import { readFile } from 'node:fs/promises';
import { homedir } from 'node:os';
import { join } from 'node:path';
import { createSecureContext, type ConnectionOptions } from 'node:tls';
import { EntenteError, fileError, messageOf, placed } from '#core';

const TIMEOUT_SECONDS = 30;

/** How to reach an MLflow server and be let in. */
export interface Access {
  /** Without credentials or a last slash, so it may be shown. */
  readonly url: string;
  readonly headers: Readonly<Record<string, string>>;
  readonly tls: Pick<ConnectionOptions, 'secureContext' | 'rejectUnauthorized'>;
  readonly timeoutSeconds: number;
  /** What must never be shown, should the server repeat it. */
  readonly secrets: readonly string[];
}

/** A variable that is set to nothing counts as not set. */
export function variable(name: string): string | undefined {
  const value = process.env[`MLFLOW_${name}`];
  return value === '' ? undefined : value;
}

/** Reads the variables that MLflow's own client reads. No message quotes one that may hold a secret. */
export async function accessTo(uri = variable('TRACKING_URI')): Promise<Access> {
  const url = serverUrl(uri);
  const unsupported = isOn('TRACKING_AWS_SIGV4') ? 'AWS_SIGV4' : variable('TRACKING_AUTH') && 'AUTH';
  if (unsupported) {
    throw refusal(
      `MLFLOW_TRACKING_${unsupported} is not implemented. Give MLFLOW_TRACKING_TOKEN or a user name and password, or go through a proxy that signs the requests.`,
    );
  }
  const timeoutSeconds = Number(variable('HTTP_REQUEST_TIMEOUT') ?? TIMEOUT_SECONDS);
  if (!(timeoutSeconds > 0 && timeoutSeconds <= 86_400)) {
    throw refusal('MLFLOW_HTTP_REQUEST_TIMEOUT must be a number of seconds, above 0 and up to 86400.');
  }
  const { authorization, secrets } = await authorizationFor(url);
  const workspace = headerText('WORKSPACE');
  return {
    url: `${url.origin}${url.pathname.replace(/\/+$/, '')}`,
    headers: { ...(authorization && { authorization }), ...(workspace && { 'x-mlflow-workspace': workspace }) },
    tls: url.protocol === 'https:' ? await tlsOptions() : {},
    timeoutSeconds,
    secrets,
  };
}

function serverUrl(uri: string | undefined): URL {
  if (uri === undefined) throw refusal("MLflow needs its server's address: --mlflow URI, or MLFLOW_TRACKING_URI.");
  const url = URL.canParse(uri) ? new URL(uri) : undefined;
  // With a "/", "?" or "#" in a password, the start of it would pass for a host and port.
  if (url && /^https?:$/.test(url.protocol) && !url.search && !url.hash && !url.pathname.includes('@')) return url;
  const scheme = /^(file|sqlite|postgresql|mysql|mssql|databricks)\b/i.exec(uri)?.[1];
  const fault = scheme ? `is a ${scheme} URI, which only MLflow's Python client can use` : 'is not such an address';
  throw refusal(
    `Entente reaches MLflow at a server's address, such as http://127.0.0.1:5000, and the tracking URI ${fault}. Start \`mlflow server\` and give its address, or train without it: --no-mlflow.`,
  );
}

/** As in MLflow, a user name and password go before a token. */
async function authorizationFor(url: URL): Promise<{ authorization: string | undefined; secrets: string[] }> {
  const inUrl = (part: string): string | undefined => (part === '' ? undefined : percentDecoded(part));
  let user = inUrl(url.username) ?? variable('TRACKING_USERNAME');
  let password = inUrl(url.password) ?? variable('TRACKING_PASSWORD');
  if (user === undefined || password === undefined) {
    const saved = await savedLogin();
    [user, password] = [user ?? saved('username'), password ?? saved('password')];
  }
  if (user !== undefined && password !== undefined) {
    const encoded = Buffer.from(`${user}:${password}`).toString('base64');
    return { authorization: `Basic ${encoded}`, secrets: [encoded, password] };
  }
  const token = headerText('TRACKING_TOKEN');
  if (token) return { authorization: `Bearer ${token}`, secrets: [token] };
  if (user === undefined && password === undefined) return { authorization: undefined, secrets: [] };
  throw refusal('MLflow needs both MLFLOW_TRACKING_USERNAME and MLFLOW_TRACKING_PASSWORD, and only one is set.');
}

function percentDecoded(text: string): string {
  try {
    return decodeURIComponent(text);
  } catch {
    return text;
  }
}

/** The `[mlflow]` section of `~/.mlflow/credentials`, an INI file. */
async function savedLogin(): Promise<(key: 'username' | 'password') => string | undefined> {
  const text = await readFile(join(homedir(), '.mlflow', 'credentials'), 'utf8').catch(() => '');
  const section = text.split(/^\s*(?=\[)/m).find((part) => part.startsWith('[mlflow]')) ?? '';
  return (key) =>
    new RegExp(`^[ \\t]*mlflow_tracking_${key}[ \\t]*[=:][ \\t]*(.*\\S)`, 'im')
      .exec(section)?.[1]
      ?.trim()
      .replaceAll('%%', '%');
}

async function tlsOptions(): Promise<Access['tls']> {
  const insecure = isOn('TRACKING_INSECURE_TLS');
  const [ca, client] = [await pemFile('TRACKING_SERVER_CERT_PATH'), await pemFile('TRACKING_CLIENT_CERT_PATH')];
  if (insecure && ca) {
    throw refusal('MLFLOW_TRACKING_INSECURE_TLS and MLFLOW_TRACKING_SERVER_CERT_PATH are both set. Unset one.');
  }
  try {
    return { rejectUnauthorized: !insecure, secureContext: createSecureContext({ ca, cert: client, key: client }) };
  } catch (error) {
    throw refusal(
      `MLFLOW_TRACKING_CLIENT_CERT_PATH must name one PEM file with a certificate and its unencrypted key (${messageOf(error)}).`,
    );
  }
}

async function pemFile(name: string): Promise<string | undefined> {
  const path = variable(name);
  if (path === undefined) return undefined;
  const text = await readFile(path, 'utf8').catch((error: unknown) => {
    throw placed(`MLFLOW_${name}`, fileError('usage', path, error));
  });
  if (text.includes('CERTIFICATE-----')) return text;
  throw refusal(`MLFLOW_${name}: ${path} holds no certificate in PEM form. Convert it with \`openssl x509\`.`);
}

function isOn(name: string): boolean {
  const value = variable(name)?.toLowerCase() ?? 'false';
  if (!['true', 'false', '1', '0'].includes(value)) throw refusal(`MLFLOW_${name} must be true, false, 1 or 0.`);
  return value === 'true' || value === '1';
}

/** A value that comes from a file often ends in a line break. */
function headerText(name: string): string | undefined {
  const value = variable(name)?.trim();
  if (value === undefined || /^[ -~]*$/.test(value)) return value;
  throw refusal(`MLFLOW_${name} holds a character that an HTTP header cannot carry. Set it again.`);
}

function refusal(message: string): EntenteError {
  return new EntenteError('usage', message);
}
