// Posts one request to an OTLP/HTTP collector and says what its answer means. It has an agent of its own and follows
// no redirect, so neither a proxy variable nor an answer can send the events or the headers elsewhere.
import { readFileSync } from 'node:fs';
import http, { type IncomingMessage } from 'node:http';
import https from 'node:https';
import { rootCertificates } from 'node:tls';
import { codeOf, messageOf, orUndefined } from '../../base/errors.ts';
import { createRedactor } from '../../base/secrets/redact.ts';
import { visible } from '../../base/text/format.ts';
import { countdownSignal, retryAfterMs } from '../../base/waiting.ts';
import type { OtlpSettings } from '../../config/settings.ts';
import { headerSecrets } from '../types.ts';

/**
 * `passing`: the same request may work soon. `refused`: it will not until somebody mends the address, the headers or
 * the collector. `rejected`: the fault is in the records, which must not be sent again.
 */
export type Failure = { kind: 'passing' | 'refused' | 'rejected'; why: string; waitMs?: number | undefined };

export type Client = { post(json: string): Promise<Failure | undefined>; close(): void };

const TIMEOUT_MS = 5000;
const MAX_ANSWER_BYTES = 1 << 16;
const RETRYABLE = [429, 502, 503, 504];
const BAD_DATA = [400, 413];
const SYSTEM_CERTIFICATES = [
  '/etc/ssl/certs/ca-certificates.crt',
  '/etc/pki/tls/certs/ca-bundle.crt',
  '/etc/ssl/ca-bundle.pem',
  '/etc/ssl/cert.pem',
];

/** Without those that the user adds through NODE_EXTRA_CA_CERTS or SSL_CERT_FILE. */
const machineAuthorities = (): string[] => [
  ...rootCertificates,
  ...SYSTEM_CERTIFICATES.flatMap((path) => orUndefined(() => readFileSync(path, 'utf8')) ?? []),
];

async function textOf(response: IncomingMessage): Promise<string> {
  const chunks: Buffer[] = [];
  let bytes = 0;
  for await (const chunk of response) {
    chunks.push(chunk);
    bytes += chunk.length;
    if (bytes > MAX_ANSWER_BYTES) break;
  }
  return Buffer.concat(chunks).toString();
}

export function openClient(settings: OtlpSettings, isPinned: boolean): Client {
  const url = new URL(settings.url);
  url.pathname = url.pathname.replace(/(\/v1\/logs)?\/*$/, '/v1/logs');
  const transport = url.protocol === 'https:' ? https : http;
  const agent =
    transport === https
      ? new https.Agent({ keepAlive: true, rejectUnauthorized: true, ...(isPinned && { ca: machineAuthorities() }) })
      : new http.Agent({ keepAlive: true });
  const headers = { ...settings.headers, 'content-type': 'application/json' };
  const redact = createRedactor(headerSecrets(settings));
  const quoted = (text: unknown): string =>
    typeof text === 'string' && text ? ` (${visible(redact(text).slice(0, 200))})` : '';

  function failureOf({ statusCode: status = 0, headers }: IncomingMessage, text: string): Failure | undefined {
    const answer = orUndefined(() => JSON.parse(text || '{}'));
    if (status >= 200 && status < 300) {
      // Such as a login page.
      if (!answer) return { kind: 'refused', why: 'its answer is not OTLP in JSON' };
      const { rejectedLogRecords, errorMessage } = answer.partialSuccess ?? {};
      if (!(Number(rejectedLogRecords) > 0)) return undefined;
      return {
        kind: 'rejected',
        why: `it rejected ${Number(rejectedLogRecords)} of the records${quoted(errorMessage)}`,
      };
    }
    const why = `it answered HTTP ${status}${quoted(answer?.message)}`;
    if (RETRYABLE.includes(status)) return { kind: 'passing', why, waitMs: retryAfterMs(headers['retry-after']) };
    return { kind: BAD_DATA.includes(status) ? 'rejected' : 'refused', why };
  }

  return {
    async post(json) {
      const signal = countdownSignal(TIMEOUT_MS);
      try {
        const response = await new Promise<IncomingMessage>((resolve, reject) => {
          transport.request(url, { method: 'POST', agent, headers, signal }, resolve).on('error', reject).end(json);
        });
        return failureOf(response, await textOf(response));
      } catch (error) {
        if (signal.aborted) return { kind: 'passing', why: `it did not answer in ${TIMEOUT_MS / 1000} s` };
        return { kind: 'passing', why: `the request failed${quoted(messageOf(error) || codeOf(error))}` };
      }
    },
    close: () => agent.destroy(),
  };
}
