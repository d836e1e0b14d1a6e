// A stand-in for an OpenTelemetry collector, after the OTLP/HTTP section of the OTLP specification.
import { once } from 'node:events';
import { createServer } from 'node:http';
import { json } from 'node:stream/consumers';
import { onTestFinished } from 'vitest';

/** Set `answer` to give `{ status, body, headers }` instead of a full success. Only accepted records are kept. */
export async function collector() {
  const made = {
    url: '',
    records: [],
    requests: [],
    answer: undefined,
    values: (name) => made.records.map((record) => attribute(record, name)),
  };
  const server = createServer(async (request, response) => {
    const reply = ({ status = 200, body = {}, headers = {} }) =>
      response.writeHead(status, { 'content-type': 'application/json', ...headers }).end(JSON.stringify(body));
    if (request.method !== 'POST' || request.url !== '/v1/logs') return reply({ status: 404 });
    if (request.headers['content-type'] !== 'application/json') return reply({ status: 415 });
    const { resourceLogs } = Object(await json(request));
    const records = resourceLogs.flatMap(({ scopeLogs }) => scopeLogs.flatMap(({ logRecords }) => logRecords));
    made.requests.push(request.headers);
    const answer = await made.answer?.(records);
    if (!answer) made.records.push(...records);
    reply(answer ?? {});
  }).listen(0, '127.0.0.1');
  onTestFinished(() => void server.close().closeAllConnections());
  await once(server, 'listening');
  made.url = `http://127.0.0.1:${Object(server.address()).port}`;
  return made;
}

export function attribute(record, name) {
  const value = record.attributes.find(({ key }) => key === `cordon.${name}`)?.value;
  return value?.intValue === undefined ? (value?.stringValue ?? value?.boolValue) : Number(value.intValue);
}
