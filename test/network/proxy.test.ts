import { createHash, randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { request } from 'node:http';
import { connect, createServer } from 'node:net';
import { buffer, text } from 'node:stream/consumers';
import { expect, onTestFinished, test, vi } from 'vitest';
import { startProcess } from '../../src/base/host/spawn.ts';
import { openProxy } from '../../src/network/proxy.ts';
import { site } from './site.ts';

/** The proxy with its relay in a plain shell, and every name on loopback. */
async function proxyFor(hosts, { resolve = vi.fn(async () => ['127.0.0.1']), env = {} } = {}) {
  const notices = [];
  const shells = [];
  const proxy = openProxy(hosts, (line) => notices.push(line), { resolve, ownAddresses: () => [] });
  onTestFinished(() => proxy.close());
  const relay = await proxy.connect(async () => {
    shells.push(startProcess('/bin/sh', [], { env: { PATH: process.env.PATH, ...env } }));
    return shells.at(-1);
  });
  const port = Number(new URL(proxy.env.HTTP_PROXY).port);
  const send = (options) => request({ host: '127.0.0.1', port, agent: false, ...options }).end();
  async function get(path, headers = {}) {
    const [response] = await once(send({ path, headers }), 'response');
    return `${response.statusCode} ${await text(response)}`;
  }
  async function tunnel(path) {
    const [{ statusCode }, socket] = await once(send({ method: 'CONNECT', path }), 'connect');
    return { statusCode, socket: Object.assign(socket, { allowHalfOpen: true }) };
  }
  const raw = (bytes) => text(connect(port, '127.0.0.1').end(bytes));
  return { proxy, relay, port, resolve, notices, shells, get, tunnel, raw };
}

async function listening(server, port = 0) {
  await once(server.listen(port, '127.0.0.1'), 'listening');
  onTestFinished(() => void server.close());
  return server.address().port;
}

const echo = () =>
  listening(createServer({ allowHalfOpen: true }, (socket) => socket.on('error', () => {}).pipe(socket)));
const digest = (bytes) => createHash('sha256').update(bytes).digest('hex');

test('a name is looked up once, and reached under its own name at the address that was checked', async () => {
  const { port, requests } = await site();
  const { get, resolve, proxy } = await proxyFor(['*.app.test', `127.0.0.1:${port}`]);
  expect(await get(`http://WWW.app.test:${port}/a?b`, { Host: 'other.test' })).toBe('200 hello\n');
  expect(resolve.mock.calls).toEqual([['www.app.test']]);
  expect(requests).toMatchObject([{ url: '/a?b', headers: { host: `www.app.test:${port}` } }]);
  expect(proxy.takeRefused()).toEqual([]);
});

test('what is not listed, or resolves to an address that is not, is refused and kept until taken', async () => {
  const { port, sockets, requests } = await site();
  const { get, tunnel, proxy } = await proxyFor(['app.test']);
  expect(await get(`http://other.test:${port}/`)).toMatch(/^403 .*other\.test.*policy\.network/);
  expect(await get(`http://app.test:${port}/`)).toMatch(/^403 .*resolves to 127\.0\.0\.1/);
  expect(await tunnel(`third.test:${port}`)).toMatchObject({ statusCode: 403 });
  proxy.close();
  expect(proxy.takeRefused().map(({ host }) => host)).toEqual(['other.test', 'app.test', 'third.test']);
  expect([sockets.size, requests]).toEqual([0, []]);
});

test('each request on a kept connection is judged', async () => {
  const { port, requests } = await site();
  const { port: proxyPort } = await proxyFor(['app.test', '127.0.0.1']);
  const client = connect(proxyPort, '127.0.0.1');
  const ask = (host) => client.write(`GET http://${host}:${port}/ HTTP/1.1\r\nHost: ${host}\r\n\r\n`);
  let said = '';
  client.on('data', (bytes) => {
    said += bytes;
  });
  ask('app.test');
  await expect.poll(() => said).toContain('hello');
  ask('other.test');
  await once(client, 'close');
  expect(said).toContain('403 Forbidden');
  expect(requests).toHaveLength(1);
});

test('an allowed host that cannot be reached is a 502, and no refusal', async () => {
  const hangsUp = await listening(createServer((socket) => socket.destroy()));
  const resolve = async (name) => (name === 'app.test' ? ['127.0.0.1'] : Promise.reject(new Error('no such name')));
  const { get, tunnel, proxy } = await proxyFor(['*.test', '127.0.0.1'], { resolve });
  expect(await get('http://gone.test/')).toMatch(/^502 gone\.test:80 is allowed.*no such name/);
  expect(await tunnel('gone.test:443')).toMatchObject({ statusCode: 502 });
  expect(await get(`http://app.test:${hangsUp}/`)).toMatch(/^5\d\d /);
  expect(proxy.takeRefused()).toEqual([]);
});

test('what is no request gets a 400, and the proxy carries on', async () => {
  const { port } = await site();
  const { get, raw, tunnel } = await proxyFor(['app.test', '127.0.0.1']);
  expect(await raw('\x16\x03\x01 nonsense\r\n\r\n')).toContain('400');
  expect(await raw('')).toBe('');
  expect(await get('/')).toMatch(/^400/);
  for (const path of ['app.test', 'a..b:1', 'app.test:0', 'localhost:99999']) {
    expect(await tunnel(path)).toMatchObject({ statusCode: 400 });
  }
  expect(await get(`http://app.test:${port}/`)).toBe('200 hello\n');
});

test('tunnels carry much data both ways at once, side by side, to its last byte', async () => {
  const port = await echo();
  const { tunnel } = await proxyFor(['app.test', '127.0.0.1']);
  const sizes = [...Array(60).fill(10_000), ...Array(3).fill(6_000_000)];
  await Promise.all(
    sizes.map(async (size) => {
      const sent = randomBytes(size);
      const { socket } = await tunnel(`app.test:${port}`);
      expect(digest(await buffer(socket.end(sent)))).toBe(digest(sent));
    }),
  );
});

test('more connections are cut short than HTTP/2 would let a client reset, and the relay lives', async () => {
  const port = await echo();
  const { tunnel, shells } = await proxyFor(['app.test', '127.0.0.1']);
  const cutShort = async () => (await tunnel(`app.test:${port}`)).socket.resetAndDestroy();
  for (let round = 0; round < 30; round++) await Promise.all(Array.from({ length: 50 }, cutShort));
  expect(await text((await tunnel(`app.test:${port}`)).socket.end('still'))).toBe('still');
  expect(shells).toHaveLength(1);
});

test('a connection out ends with its client, and with the proxy', async () => {
  const { port, sockets } = await site();
  const { tunnel, proxy, shells } = await proxyFor(['app.test', '127.0.0.1']);
  const [first, second] = await Promise.all([tunnel(`app.test:${port}`), tunnel(`app.test:${port}`)]);
  await expect.poll(() => sockets.size).toBe(2);
  first.socket.resetAndDestroy();
  await expect.poll(() => sockets.size).toBe(1);
  second.socket.on('error', () => {});
  proxy.close();
  await expect.poll(() => sockets.size).toBe(0);
  await shells[0].closed;
});

test('a relay that has ended comes back on the same port, or the user hears why not', async () => {
  const { port } = await site();
  const made = await proxyFor(['app.test', '127.0.0.1']);
  const endRelay = async () => {
    made.shells.at(-1).child.kill('SIGKILL');
    await made.shells.at(-1).closed;
  };
  await endRelay();
  await Promise.all([made.relay.revive(), made.relay.revive()]);
  expect([await made.get(`http://app.test:${port}/`), made.shells.length]).toEqual(['200 hello\n', 2]);
  await endRelay();
  await listening(createServer(), made.port);
  await made.relay.revive();
  expect(made.notices).toEqual([expect.stringContaining('EADDRINUSE')]);
});

test("variables come in both cases, and keep the sandbox's own Java options", async () => {
  const { proxy, port } = await proxyFor(['app.test'], {
    env: { JAVA_TOOL_OPTIONS: '-Xmx1g', NODE_OPTIONS: '-r /no' },
  });
  for (const name of ['http_proxy', 'https_proxy', 'HTTP_PROXY', 'HTTPS_PROXY']) {
    expect(proxy.env[name]).toBe(`http://127.0.0.1:${port}`);
  }
  expect([proxy.env.no_proxy, proxy.env.NO_PROXY]).toEqual(Array(2).fill('localhost,127.0.0.1,::1'));
  expect(proxy.env.JAVA_TOOL_OPTIONS).toMatch(new RegExp(`^-Xmx1g .*-Dhttps.proxyPort=${port}$`));
});

test('a sandbox with no Node, and none lent, is refused', async () => {
  await expect(proxyFor([], { env: { PATH: '/nowhere' } })).rejects.toMatchObject({
    code: 'UNSUPPORTED',
    message: expect.stringMatching(/policy\.network.*needs `node`/),
  });
});
