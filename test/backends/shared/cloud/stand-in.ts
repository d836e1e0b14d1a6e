// What the stand-ins for cloud providers share: a server on loopback with named routes, which counts requests and
// fails them on demand, and the log of a process.
import { EventEmitter, once } from 'node:events';
import { createServer } from 'node:http';

export class Refusal extends Error {
  constructor(status, message, { code = undefined, headers = {} } = {}) {
    super(message);
    Object.assign(this, { status, code, headers });
  }
}

/** Everything that a process has printed. Readers start at the beginning. */
export class Log extends EventEmitter {
  entries = [];
  ended = false;

  add(entry) {
    this.entries.push(entry);
    this.emit('change');
  }

  end() {
    this.ended = true;
    this.emit('change');
  }

  async *follow() {
    for (let next = 0; next < this.entries.length || !this.ended; ) {
      if (next < this.entries.length) yield this.entries[next++];
      else await once(this, 'change');
    }
  }
}

export const writeTo = (stream, bytes) => new Promise((written) => stream.write(bytes, written));

/** A subclass has `routes` (name: [method, pattern, handler]), `authorize` and `errorBody`. */
export class StandIn {
  /** `{ route, body, query, headers }` for each request, in order. */
  requests = [];
  sandboxes = [];
  streams = new Set();
  #faults = [];
  server = createServer((request, response) => this.#serve(request, response));

  async listen() {
    await once(this.server.listen(0, '127.0.0.1'), 'listening');
    // Longer than any client keeps an idle connection, so that no request races with a close.
    this.server.keepAliveTimeout = 600_000;
    this.url = `http://127.0.0.1:${this.server.address().port}`;
    return this;
  }

  sent(route) {
    return this.requests.filter((request) => request.route === route);
  }

  /** Fails the next request to a route. With `applied`, it takes effect first. Status 0 drops the connection. */
  fail(route, status, { applied = false, headers = {}, times = 1 } = {}) {
    for (let count = 0; count < times; count++) this.#faults.push({ route, status, applied, headers });
  }

  /** Holds the next request to a route back, until the function that it resolves to is called. */
  hold(route) {
    return new Promise((arrived) => this.#faults.push({ route, wait: () => new Promise(arrived) }));
  }

  get pendingFaults() {
    return this.#faults.length;
  }

  cutStreams() {
    for (const stream of this.streams) stream.destroy();
  }

  async close() {
    this.cutStreams();
    this.server.close().closeAllConnections();
    await Promise.all(this.sandboxes.map((sandbox) => this.destroy(sandbox)));
  }

  async #serve(request, response) {
    try {
      const result = await this.#answer(request, response);
      if (!response.headersSent) response.writeHead(200, { 'content-type': 'application/json' });
      response.end(result === undefined ? undefined : JSON.stringify(result));
    } catch (error) {
      if (error.status === 0 || response.headersSent) return response.destroy();
      response.writeHead(error.status ?? 500, { 'content-type': 'application/json', ...error.headers });
      response.end(JSON.stringify(this.errorBody(error)));
    }
  }

  async #answer(request, response) {
    const { pathname, searchParams } = new URL(request.url, this.url);
    const { method, headers } = request;
    const bytes = Buffer.concat(await request.toArray());
    const [route, [, pattern, handle] = []] =
      Object.entries(this.routes).find(([, [verb, path]]) => verb === method && path.test(pathname)) ?? [];
    const body = headers['content-type'] === 'application/json' && bytes.length ? JSON.parse(bytes) : undefined;
    const call = { route, body, headers, query: Object.fromEntries(searchParams) };
    this.requests.push(call);
    if (!route) throw new Refusal(501, `The stand-in has no ${method} ${pathname}`);
    this.authorize(call);
    const at = this.#faults.findIndex((fault) => fault.route === route);
    const [fault] = at < 0 ? [] : this.#faults.splice(at, 1);
    await fault?.wait?.();
    const run = () => handle({ ...call, bytes, response }, ...pattern.exec(pathname).slice(1));
    if (fault?.status === undefined) return run();
    if (fault.applied) await run();
    throw new Refusal(fault.status, 'A fault that the test asked for', fault);
  }
}

/** One page of at most `size`, and the cursor of the next. */
export function pageOf(items, cursor, size) {
  const from = Number(cursor ?? 0);
  return [items.slice(from, from + size), from + size < items.length ? String(from + size) : null];
}
