import { request as httpRequest, type IncomingMessage } from 'node:http';
import { request as httpsRequest } from 'node:https';
import { z } from 'zod';
import { counted, messageOf, printable, systemCode } from '#core';
import { fileInMemory } from '../files.js';
import type { TrackedFile } from '../tracker.js';
import type { Access } from './access.js';

const LONGEST_ANSWER = 32 << 20;
const LONGEST_QUOTE = 300;
/** The server answers an upload only when it has passed the file on to its store. */
const UPLOAD_PATIENCE = 10;

const refusalBody = z.object({ error_code: z.string(), message: z.string().default('') });

const ADVICE: Readonly<Record<number, string>> = {
  401: 'Check MLFLOW_TRACKING_USERNAME and MLFLOW_TRACKING_PASSWORD, or MLFLOW_TRACKING_TOKEN.',
  403: "Check this user's rights, and the server's --allowed-hosts.",
  413: 'Raise the limit on the size of a request in the proxy in front of it.',
};

/** The server's answer was an error. */
export class Refusal extends Error {
  constructor(
    message: string,
    readonly status: number,
    /** Such as `RESOURCE_DOES_NOT_EXIST`. */
    readonly errorCode: string | undefined,
  ) {
    super(message);
  }
}

interface Exchange {
  readonly method: 'GET' | 'POST' | 'PUT' | 'DELETE';
  readonly url: string;
  readonly body?: TrackedFile;
  readonly signal?: AbortSignal;
}

/** MLflow's REST API. Every request ends by itself, and is made once: its caller knows what may be repeated. */
export class Rest {
  constructor(
    private readonly access: Access,
    private readonly signal: AbortSignal,
  ) {}

  get url(): string {
    return this.access.url;
  }

  async get<T>(endpoint: string, query: Record<string, string>, answer: z.ZodType<T>): Promise<T> {
    const url = `${this.url}/api/2.0/mlflow/${endpoint}?${new URLSearchParams(query).toString()}`;
    return parsed(await this.exchange({ method: 'GET', url }), answer);
  }

  post(endpoint: string, message: object): Promise<unknown>;
  post<T>(endpoint: string, message: object, answer: z.ZodType<T>): Promise<T>;
  async post(endpoint: string, message: object, answer: z.ZodType = z.object({})): Promise<unknown> {
    const url = `${this.url}/api/2.0/mlflow/${endpoint}`;
    const body = fileInMemory(endpoint, Buffer.from(JSON.stringify(message)));
    return parsed(await this.exchange({ method: 'POST', url, body }), answer);
  }

  /** Streams the body, and returns the answer's text. */
  async exchange({ method, url, body, signal = this.signal }: Exchange): Promise<string> {
    const { headers, tls, timeoutSeconds } = this.access;
    const upload = method === 'PUT';
    const type = upload ? 'application/octet-stream' : 'application/json';
    const content = body && { 'content-type': type, 'content-length': body.bytes };
    // A connection each time: one that is kept is often closed by the server just as the next batch is due.
    const options = { method, headers: { ...headers, ...content }, agent: false, signal, ...tls };
    const request = (url.startsWith('https:') ? httpsRequest : httpRequest)(url, options);
    const seconds = timeoutSeconds * (upload ? UPLOAD_PATIENCE : 1);
    const silence = new Error(`it gave no answer for ${counted(seconds, 'second')}.`);
    let timer: NodeJS.Timeout | undefined;
    const source = body?.read();
    try {
      return await new Promise<string>((resolve, reject) => {
        timer = setTimeout(reject, 1000 * seconds, silence);
        request.on('error', reject).on('response', (response) => void this.#read(response).then(resolve, reject));
        source?.on('error', reject).on('data', () => timer?.refresh());
        if (source) source.pipe(request);
        else request.end();
      });
    } catch (error) {
      throw error instanceof Refusal ? error : new Error(this.#safe(explain(error)));
    } finally {
      clearTimeout(timer);
      source?.destroy();
      request.destroy();
    }
  }

  async #read(response: IncomingMessage): Promise<string> {
    let text = '';
    for await (const piece of response.setEncoding('utf8')) {
      text += piece as string;
      if (text.length > LONGEST_ANSWER) throw new Error('its answer is far too long. Check the tracking URI.');
    }
    const status = response.statusCode ?? 0;
    if (status < 300) return text;
    const { data } = refusalBody.safeParse(jsonOrNothing(text));
    // A proxy's page of HTML says no more than its status does.
    const detail = this.#safe(data?.message ?? (/^\s*</.test(text) ? '' : text)).slice(0, LONGEST_QUOTE);
    const advice = status < 400 ? 'Redirects are not followed: give the final address.' : ADVICE[status];
    const message = `it answered HTTP ${status}${detail ? ` (${detail})` : ''}.${advice ? ` ${advice}` : ''}`;
    throw new Refusal(message, status, data?.error_code);
  }

  #safe(text: string): string {
    return printable(this.access.secrets.reduce((rest, secret) => rest.replaceAll(secret, '***'), text).trim());
  }
}

function explain(error: unknown): string {
  const code = systemCode(error) ?? '';
  if (code === 'ECONNREFUSED') return 'nothing listens there.';
  if (/CERT|SELF_SIGNED|LEAF_SIGNATURE/.test(code) && !code.includes('ALERT')) {
    return `its certificate is not trusted (${messageOf(error)}). MLFLOW_TRACKING_SERVER_CERT_PATH can name its CA.`;
  }
  return messageOf(error) || code;
}

function parsed<T>(text: string, answer: z.ZodType<T>): T {
  const result = answer.safeParse(jsonOrNothing(text));
  if (result.success) return result.data;
  throw new Error("its answer is not MLflow's. Check the tracking URI.");
}

function jsonOrNothing(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}
