import { once } from 'node:events';
import { mkdirSync, truncateSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { serveHttp } from '../../../../test/support/http.js';
import { scratch } from '../../../../test/support/scratch.js';
import { authorityCertificate, issueCertificate } from '../../../protocol/src/identity/certificates.js';
import { keyText, newKey } from '../../../protocol/src/identity/keys.js';
import { filesOnDisk } from '../files.js';
import { accessTo } from './access.js';
import { proxyUrlOf } from './artifacts.js';
import { Rest } from './rest.js';

let home;
beforeEach(() => void vi.stubEnv('HOME', (home = scratch())));
afterEach(() => vi.unstubAllEnvs());

const setVariables = (variables) =>
  Object.entries(variables).forEach(([name, value]) => vi.stubEnv(`MLFLOW_${name}`, value));
const restAt = async (uri) => new Rest(await accessTo(uri), new AbortController().signal);
const basic = (login) => `Basic ${Buffer.from(login).toString('base64')}`;
const LOGIN = { TRACKING_USERNAME: 'ada', TRACKING_PASSWORD: 'sésame' };

test.each([
  [LOGIN, '', basic('ada:sésame')],
  [{ ...LOGIN, TRACKING_TOKEN: 'unused' }, '', basic('ada:sésame')],
  [{ TRACKING_TOKEN: 'sesame\n' }, '', 'Bearer sesame'],
  [{}, 'ada:se%2Fsame@', basic('ada:se/same')],
])('credentials reach the server, and no message (%j %s)', async (variables, inUrl, expected) => {
  setVariables({ ...variables, WORKSPACE: 'ward' });
  let seen;
  const url = await serveHttp(({ headers, url: path }, response) => {
    seen = { path, ...headers };
    response.writeHead(401).end(`Bad ${headers.authorization}`);
  });
  const rest = await restAt(`${url.replace('//', `//${inUrl}`)}/prefix/`);
  const { message } = await rest.post('runs/create', {}).catch((error) => error);
  const path = '/prefix/api/2.0/mlflow/runs/create';
  expect(seen).toMatchObject({ path, authorization: expected, 'x-mlflow-workspace': 'ward' });
  expect(message).toMatch(/HTTP 401 \(Bad \w+ \*\*\*\)\. Check MLFLOW_TRACKING_USERNAME/);
  expect(rest.url).toBe(`${url}/prefix`);
});

test.each([
  '[mlflow]\nmlflow_tracking_username = ada\nmlflow_tracking_password = a=b%%\n',
  '\ufeff[other]\r\nmlflow_tracking_username=bob\r\n\r\n[mlflow]\r\n# note\r\nMLFLOW_TRACKING_PASSWORD: a=b%% \r\nmlflow_tracking_username=ada',
])("reads MLflow's credentials file", async (text) => {
  mkdirSync(join(home, '.mlflow'));
  writeFileSync(join(home, '.mlflow/credentials'), text);
  expect((await accessTo('http://127.0.0.1')).headers.authorization).toBe(basic('ada:a=b%'));
});

test.each([
  [undefined, {}, /needs its server's address/],
  ['file:///mlruns', {}, /is a file URI.*mlflow server.*--no-mlflow/],
  ['postgresql://ada:sesame@127.0.0.1/runs', {}, /is a postgresql URI/],
  ['./mlruns', {}, /not such an address/],
  ['http://ada:12/sesame@127.0.0.1', {}, /not such an address/],
  ['http://127.0.0.1', { TRACKING_AWS_SIGV4: 'true' }, /SIGV4 is not implemented/],
  ['http://127.0.0.1', { TRACKING_PASSWORD: 'sesame' }, /only one is set/],
  ['http://127.0.0.1', { TRACKING_TOKEN: 'sesame\nsesame' }, /cannot carry/],
  ['https://127.0.0.1', { TRACKING_INSECURE_TLS: 'yes' }, /must be true, false/],
  ['https://127.0.0.1', { TRACKING_SERVER_CERT_PATH: 'missing.pem' }, /CERT_PATH: Cannot use missing.pem/],
])('refuses %s with %j', async (uri, variables, pattern) => {
  setVariables(variables);
  const error = await accessTo(uri).catch((refusal) => refusal);
  expect(error).toMatchObject({ code: 'usage', message: expect.stringMatching(pattern) });
  expect(error.message).not.toContain('sesame');
});

test('trusts a private CA, or any with INSECURE_TLS, and shows a client certificate', async () => {
  const [caKey, key] = [newKey(), newKey()];
  const authority = {
    key: caKey,
    certificate: await authorityCertificate({ name: 'CA', key: caKey, lifetimeMs: 3_600_000 }),
  };
  const issue = async (subject) =>
    (await issueCertificate(authority, { key, lifetimeMs: 3_600_000, ...subject })).toString();
  const [ca, cert] = [authority.certificate.toString(), await issue({ name: 'mlflow', hosts: ['127.0.0.1'] })];
  writeFileSync(join(home, 'ca.pem'), ca);
  writeFileSync(join(home, 'client.pem'), `${await issue({ name: 'ada' })}\n${keyText(key)}`);
  const url = await serveHttp((_, response) => response.end('{}'), { key: keyText(key), cert, ca, requestCert: true });
  const call = async () => (await restAt(url)).post('runs/search', {});

  await expect(call()).rejects.toThrow(/not trusted.*SERVER_CERT_PATH/);
  setVariables({ TRACKING_SERVER_CERT_PATH: join(home, 'ca.pem') });
  await expect(call()).rejects.toThrow();
  setVariables({ TRACKING_CLIENT_CERT_PATH: join(home, 'client.pem') });
  expect(await call()).toEqual({});
  setVariables({ TRACKING_SERVER_CERT_PATH: '', TRACKING_INSECURE_TLS: 'true' });
  expect(await call()).toEqual({});
});

test.each([
  [/no answer for 0.2 seconds/, (response) => response.write('{')],
  [/not MLflow's/, (response) => response.end('<html>Sign in</html>')],
  [/HTTP 302\. Redirects are not followed/, (response) => response.writeHead(302, { location: '/login' }).end()],
])('explains %s', async (pattern, answer) => {
  setVariables({ HTTP_REQUEST_TIMEOUT: pattern.source.includes('no answer') ? '0.2' : '' });
  const rest = await restAt(await serveHttp((_, response) => answer(response)));
  await expect(rest.post('runs/search', {})).rejects.toThrow(pattern);
});

test('reads a large file only as fast as the server takes it, and fails if it shrinks', async () => {
  const path = join(home, 'model');
  writeFileSync(path, '');
  truncateSync(path, 2 ** 27);
  const [file] = filesOnDisk(home, ['model']);
  let [read, taken, lead] = [0, 0, 0];
  const url = await serveHttp(async (request, response) => {
    request.on('data', ({ length }) => (lead = Math.max(lead, read - (taken += length))));
    if (await once(request, 'end').catch(() => false)) response.end();
  });
  const body = { ...file, read: () => file.read().on('data', ({ length }) => (read += length)) };
  const rest = await restAt(url);
  await rest.exchange({ method: 'PUT', url, body });
  expect(taken).toBe(2 ** 27);
  expect(lead).toBeLessThan(2 ** 26);

  truncateSync(path, 100);
  await expect(rest.exchange({ method: 'PUT', url, body: file })).rejects.toThrow(/changed while/);
});

test.each([
  ['mlflow-artifacts:/1/r/artifacts', 'https://ml.test/sub/api/2.0/mlflow-artifacts/artifacts/1/r/artifacts'],
  ['mlflow-artifacts://ml.test:81/r', 'https://ml.test:81/sub/api/2.0/mlflow-artifacts/artifacts/r'],
  ['https://ml.test/api/2.0/mlflow-artifacts/artifacts/r', 'https://ml.test/api/2.0/mlflow-artifacts/artifacts/r'],
  ['http://ml.test/api/2.0/mlflow-artifacts/artifacts/r', undefined],
  ['mlflow-artifacts://other.test/r', undefined],
  ['s3://bucket/r', undefined],
  ['/srv/mlruns/r', undefined],
])('the store %s is reached at %s', (store, url) => expect(proxyUrlOf(store, 'https://ml.test/sub')).toBe(url));
