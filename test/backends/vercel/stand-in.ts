// A stand-in for Vercel Sandbox's API. Shapes and error codes are those that @vercel/sandbox 3.9.1 reads; limits are
// the documented ones of the Hobby plan. The status for a name that is taken is a guess.
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { TestMachine } from '../shared/cloud/machine.ts';
import { Log, pageOf, Refusal, StandIn, writeTo } from '../shared/cloud/stand-in.ts';
import './redirect.mjs';

const CWD = '/vercel/sandbox';
const SESSION = '^/v2/sandboxes/sessions/([^/]+)';
const NAMED = /^\/v2\/sandboxes\/([^/]+)$/;
const newId = (kind) => `${kind}_${randomBytes(8).toString('hex')}`;
const on = (tail) => new RegExp(`${SESSION}${tail}$`);

export class VercelStandIn extends StandIn {
  token = newId('token');
  longestSessionMs = 45 * 60_000;

  routes = {
    create: ['POST', /^\/(v2|v3)\/sandboxes$/, ({ body }) => this.#create(body)],
    list: ['GET', /^\/v2\/sandboxes$/, ({ query }) => this.#list(query)],
    get: ['GET', NAMED, ({ query }, name) => this.#get(this.#named(name), query.resume === 'true')],
    update: ['PATCH', NAMED, ({ body }, name) => this.#describe(Object.assign(this.#named(name), body))],
    remove: ['DELETE', NAMED, ({ query }, name) => this.#remove(this.#named(name), query)],
    stop: ['POST', on('/stop'), (_, id) => this.stop(this.#running(id))],
    extend: ['POST', on('/extend-timeout'), ({ body }, id) => this.#extend(this.#running(id), body.duration)],
    command: ['POST', on('/cmd'), (call, id) => this.#runCommand(this.#running(id), call)],
    status: ['GET', on('/cmd/([^/]+)'), (_, ...ids) => ({ command: this.#command(...ids).facts })],
    logs: ['GET', on('/cmd/([^/]+)/logs'), ({ response }, ...ids) => this.#stream(this.#command(...ids), response)],
    input: ['POST', on('/cmd/([^/]+)/stdin'), (call, ...ids) => this.#input(this.#command(...ids), call)],
    upload: ['POST', on('/fs/write'), (call, id) => this.#unpack(this.#running(id), call)],
    download: ['POST', on('/fs/read'), (call, id) => this.#read(this.#running(id), call)],
  };

  /** Snapshots that outlived their sandbox, and are still billed. */
  orphans = 0;

  async listen() {
    await super.listen();
    process.env.VERCEL_STAND_IN = this.url;
    this.credentials = { VERCEL_TOKEN: this.token, VERCEL_TEAM_ID: 'team_1', VERCEL_PROJECT_ID: 'prj_1' };
    this.address = {
      VERCEL_STAND_IN: this.url,
      VERCEL_SANDBOX_TELEMETRY_DISABLED: '1',
      NODE_OPTIONS: `--import=${new URL('redirect.mjs', import.meta.url)}`,
    };
    return this;
  }

  authorize({ headers, query }) {
    if (headers.authorization !== `Bearer ${this.token}` || query.teamId !== 'team_1')
      throw new Refusal(403, 'Not authorized', { code: 'forbidden' });
  }

  errorBody = ({ code = 'error', message }) => ({ error: { code, message } });
  rateLimit = (seconds) => ({ 'retry-after': String(seconds) });

  /** How long a sandbox would run on if nobody called again, and how long its files would then be kept. */
  limitsOf({ session, persistent, snapshotExpiration = 30 * 86_400_000 }) {
    const keptMs = persistent ? snapshotExpiration || Number.POSITIVE_INFINITY : 0;
    return { runsMs: session.startedAt + session.timeout - Date.now(), keptMs };
  }

  async stop(sandbox) {
    const { session, machine } = sandbox;
    clearTimeout(sandbox.deadline);
    session.status = 'stopping';
    await machine.stop();
    if (sandbox.persistent) sandbox.snapshot = 'kept';
    else await machine.remove();
    session.status = 'stopped';
    return this.#describe(sandbox);
  }

  /** What time does to a sandbox that is left alone. */
  async expire(sandbox) {
    await this.stop(sandbox);
    await sandbox.machine.remove();
    sandbox.snapshot &&= 'expired';
  }

  async destroy(sandbox) {
    this.sandboxes = this.sandboxes.filter((each) => each !== sandbox);
    clearTimeout(sandbox.deadline);
    await sandbox.booting;
    await sandbox.machine.remove();
  }

  async #create({ tags = {}, timeout = 300_000, persistent = true, ...settings }) {
    const refuse = (message) => Promise.reject(new Refusal(400, message, { code: 'bad_request' }));
    if (this.sandboxes.some(({ name }) => name === settings.name)) return refuse('A sandbox of that name exists');
    if (Object.keys(tags).length > 5) return refuse('tags must have at most 5 entries');
    if (timeout > this.longestSessionMs) return refuse('timeout exceeds the maximum of your plan');
    if (settings.resources?.vcpus > 4) return refuse('vcpus exceeds the maximum of your plan');
    const machine = new TestMachine({ home: '/home/ubuntu', cwd: CWD });
    const sandbox = { ...settings, labels: tags, timeout, persistent, machine, createdAt: Date.now() };
    this.sandboxes.push(sandbox);
    return this.#boot(sandbox);
  }

  async #boot(sandbox) {
    const now = Date.now();
    const times = { requestedAt: now, startedAt: now, createdAt: now, updatedAt: now, timeout: sandbox.timeout };
    sandbox.session = {
      id: newId('sbx'),
      status: 'running',
      memory: 4096,
      vcpus: 2,
      region: 'iad1',
      cwd: CWD,
      ...times,
    };
    sandbox.commands = new Map();
    sandbox.booting = sandbox.machine.start();
    await sandbox.booting;
    return this.#extend(sandbox, 0);
  }

  #extend(sandbox, duration) {
    const { session } = sandbox;
    if (session.timeout + duration > this.longestSessionMs)
      throw new Refusal(400, 'The timeout would exceed the maximum of your plan', { code: 'bad_request' });
    session.timeout += duration;
    clearTimeout(sandbox.deadline);
    sandbox.deadline = setTimeout(() => this.stop(sandbox), this.limitsOf(sandbox).runsMs);
    return this.#describe(sandbox);
  }

  #describe({ name, persistent, labels, createdAt, session }) {
    const { id: currentSessionId, status, updatedAt } = session;
    return {
      sandbox: { name, persistent, tags: labels, createdAt, updatedAt, currentSessionId, status },
      session,
      routes: [],
    };
  }

  #named(name) {
    const sandbox = this.sandboxes.find((each) => each.name === name);
    if (!sandbox) throw new Refusal(404, 'Sandbox not found', { code: 'not_found' });
    return sandbox;
  }

  #running(id) {
    const sandbox = this.sandboxes.find(({ session }) => session.id === id);
    if (sandbox?.session.status === 'running') return sandbox;
    if (sandbox?.session.status === 'stopping')
      throw new Refusal(422, 'Sandbox is stopping', { code: 'sandbox_stopping' });
    throw new Refusal(410, 'Sandbox has stopped', { code: 'sandbox_stopped' });
  }

  #command(sessionId, id) {
    const command = this.#running(sessionId).commands.get(id);
    if (!command) throw new Refusal(404, 'Command not found', { code: 'not_found' });
    return command;
  }

  async #get(sandbox, resume) {
    await sandbox.booting;
    const { status } = sandbox.session;
    if (!resume || status === 'running') return this.#describe(sandbox);
    if (status === 'stopping') throw new Refusal(422, 'Sandbox is stopping', { code: 'sandbox_stopping' });
    if (sandbox.snapshot === 'expired') throw new Refusal(410, 'Snapshot not found', { code: 'snapshot_not_found' });
    // One that is not persistent comes back empty.
    return { ...(await this.#boot(sandbox)), resumed: true };
  }

  #list({ tags, cursor }) {
    const matching = this.sandboxes.filter(
      ({ labels }) => !tags || Object.entries(labels).some((tag) => tag.join(':') === tags),
    );
    const [page, next] = pageOf(matching, cursor, 2);
    return { sandboxes: page.map((each) => this.#describe(each).sandbox), pagination: { count: page.length, next } };
  }

  async #remove(sandbox, { deleteOrphanSnapshots }) {
    if (sandbox.snapshot === 'kept' && deleteOrphanSnapshots !== 'true') this.orphans += 1;
    await this.destroy(sandbox);
    return this.#describe(sandbox);
  }

  async #runCommand({ machine, session, commands }, { body, response }) {
    const { command: name, args, env, cwd = CWD } = body;
    const child = machine.spawn([name, ...args], { env, cwd });
    const facts = { id: newId('cmd'), name, args, cwd, sessionId: session.id, exitCode: null, startedAt: Date.now() };
    const command = { child, facts, log: new Log(), written: 0 };
    commands.set(facts.id, command);
    if (!body.attachStdin) child.stdin.end();
    for (const stream of ['stdout', 'stderr'])
      child[stream].on('data', (bytes) => command.log.add({ stream, data: bytes.toString() }));
    void once(child, 'close').then(([code]) => {
      facts.exitCode = code ?? 137;
      command.log.end();
    });
    if (!body.wait) return { command: facts };
    response
      .writeHead(200, { 'content-type': 'application/x-ndjson' })
      .write(`${JSON.stringify({ command: facts })}\n`);
    await this.#stream(command, response);
    response.write(`${JSON.stringify({ command: facts })}\n`);
  }

  async #stream({ log }, response) {
    if (!response.headersSent) response.writeHead(200, { 'content-type': 'application/x-ndjson' }).flushHeaders();
    this.streams.add(response.on('close', () => this.streams.delete(response)));
    for await (const entry of log.follow()) {
      if (response.destroyed) return;
      await writeTo(response, `${JSON.stringify(entry)}\n`);
    }
  }

  async #input(command, { body: { data = '', offset = command.written, close }, bytes }) {
    if (bytes.length > 1_000_000) throw new Refusal(413, 'Request is too large');
    if (command.facts.exitCode !== null || command.child.stdin.writableEnded) throw new Refusal(404, 'Stdin is closed');
    if (offset > command.written) throw new Refusal(400, 'Offset is past what was written');
    const fresh = Buffer.from(data, 'base64').subarray(command.written - offset);
    command.written += fresh.length;
    if (fresh.length) await writeTo(command.child.stdin, fresh);
    if (close) command.child.stdin.end();
    return { command: command.facts, bytesWritten: command.written };
  }

  async #unpack({ machine }, { headers, bytes }) {
    const { code, stderr } = await machine.run(['tar', '-xzo', '-C', headers['x-cwd']], { input: bytes });
    if (code !== 0) throw new Refusal(400, String(stderr));
    return {};
  }

  async #read({ machine }, { body, response }) {
    const content = await machine.readFile(body.path);
    if (!content) throw new Refusal(404, 'File not found');
    response.writeHead(200, { 'content-type': 'application/octet-stream' }).write(content);
  }
}

export const startVercel = () => new VercelStandIn().listen();
