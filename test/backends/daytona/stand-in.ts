// A stand-in for Daytona's API and for the toolbox of its sandboxes. Shapes are those that @daytona/sdk 0.227.3 reads.
// Sessions follow the published source of its daemon, except that lines are logged here and not by a slow shell loop.
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createInterface } from 'node:readline';
import { setTimeout as delay } from 'node:timers/promises';
import { WebSocketServer } from 'ws';
import { TestMachine } from '../shared/cloud/machine.ts';
import { Log, pageOf, Refusal, StandIn, writeTo } from '../shared/cloud/stand-in.ts';

const [STDOUT, STDERR] = ['\x01\x01\x01', '\x02\x02\x02'];
const PIECE = 1024;
const NETWORK = ['networkBlockAll', 'networkAllowList', 'domainAllowList'];
const COMMAND = '/process/session/([^/]+)/command/([^/]+)';
const api = (tail) => new RegExp(`^/api/sandbox/([^/]+)${tail}$`);
const toolbox = (tail) => new RegExp(`^/toolbox/([^/]+)${tail}$`);

/** As the daemon ends a session: every descendant, whatever its process group. */
function terminateTree(pid) {
  try {
    const children = readFileSync(`/proc/${pid}/task/${pid}/children`, 'utf8').match(/\d+/g) ?? [];
    for (const child of children) terminateTree(Number(child));
    process.kill(pid, 'SIGTERM');
  } catch {
    // It has ended meanwhile.
  }
}

export class DaytonaStandIn extends StandIn {
  token = `dtn_${randomUUID()}`;
  /** Tiers 1 and 2 refuse network settings. */
  tier = 3;
  /** Settings that an older server does not know. */
  ignored = [];
  /** A sandbox from an image stays in `building_snapshot` until this settles. */
  build = Promise.resolve();

  /** Makes every burst of a log end in a piece this short, as one of just over 1 KiB does. */
  lastPiece = 0;

  routes = {
    create: ['POST', /^\/api\/sandbox$/, ({ body }) => this.#create(body)],
    list: ['GET', /^\/api\/sandbox$/, ({ query }) => this.#list(query)],
    get: ['GET', api(''), (_, id) => this.#describe(this.#find(id))],
    remove: ['DELETE', api(''), (_, id) => this.#remove(this.#settled(id))],
    start: ['POST', api('/start'), (_, id) => this.#start(this.#settled(id))],
    stop: ['POST', api('/stop'), (_, id) => this.#askToStop(this.#settled(id))],
    extend: ['POST', api('/last-activity'), (_, id) => void this.#touch(this.#find(id))],
    update: [
      'POST',
      api('/autodelete/(-?\\d+)'),
      (_, id, minutes) => this.#describe(Object.assign(this.#find(id), { autoDeleteInterval: Number(minutes) })),
    ],
    command: ['POST', toolbox('/process/execute'), ({ body }, id) => this.#execute(this.#started(id), body)],
    session: ['POST', toolbox('/process/session'), ({ body }, id) => this.#openSession(this.#started(id), body)],
    endSession: ['DELETE', toolbox('/process/session/([^/]+)'), (_, ...ids) => this.#endSession(...ids)],
    exec: ['POST', toolbox('/process/session/([^/]+)/exec'), ({ body }, ...ids) => this.#exec(body, ...ids)],
    status: ['GET', toolbox(COMMAND), (_, ...ids) => this.#command(...ids).facts],
    input: ['POST', toolbox(`${COMMAND}/input`), ({ body }, ...ids) => this.#input(this.#command(...ids), body)],
    upload: ['POST', toolbox('/files/bulk-upload'), (call, id) => this.#upload(this.#started(id), call)],
    download: ['POST', toolbox('/files/bulk-download'), (call, id) => this.#download(this.#started(id), call)],
  };

  async listen() {
    await super.listen();
    this.credentials = { DAYTONA_API_KEY: this.token };
    this.address = { DAYTONA_API_URL: `${this.url}/api`, DAYTONA_OTEL_ENABLED: 'false' };
    const sockets = new WebSocketServer({ noServer: true });
    this.server.on('upgrade', (request, socket, head) => {
      socket.on('error', () => {});
      try {
        this.requests.push({ route: 'logs' });
        this.authorize(request);
        const command = this.#command(...toolbox(`${COMMAND}/logs\\?follow=true`).exec(request.url).slice(1));
        this.streams.add(socket.on('close', () => this.streams.delete(socket)));
        sockets.handleUpgrade(request, socket, head, (client) => this.#stream(command, client));
      } catch (error) {
        socket.end(`HTTP/1.1 ${error.status ?? 501} Refused\r\n\r\n`);
      }
    });
    return this;
  }

  authorize({ headers }) {
    if (headers.authorization !== `Bearer ${this.token}`) throw new Refusal(401, 'Invalid credentials');
  }

  errorBody = ({ status, message }) => ({ statusCode: status, message });
  rateLimit = (seconds) => ({ 'Retry-After-sandbox-create': String(seconds) });

  /** How long a sandbox would run on if nobody called again, and how long its files would then be kept. */
  limitsOf({ autoStopInterval, autoDeleteInterval }) {
    const never = Number.POSITIVE_INFINITY;
    return {
      runsMs: autoStopInterval * 60_000 || never,
      keptMs: autoDeleteInterval < 0 ? never : autoDeleteInterval * 60_000,
    };
  }

  async stop(sandbox) {
    clearTimeout(sandbox.idle);
    sandbox.state = 'stopping';
    await sandbox.machine.stop();
    if (sandbox.autoDeleteInterval === 0 || sandbox.gpu) await this.destroy(sandbox);
    else sandbox.state = 'stopped';
  }

  /** What time does to a sandbox that is left alone. */
  expire(sandbox) {
    return this.destroy(sandbox);
  }

  async destroy(sandbox) {
    this.sandboxes = this.sandboxes.filter((each) => each !== sandbox);
    sandbox.state = 'destroyed';
    await sandbox.booting;
    clearTimeout(sandbox.idle);
    await sandbox.machine.remove();
  }

  #create({ autoStopInterval = 15, autoDeleteInterval = -1, ...settings }) {
    for (const name of this.ignored) delete settings[name];
    const { name, cpu, memory, disk, gpu, buildInfo } = settings;
    const network = NETWORK.filter((setting) => settings[setting]);
    if (this.tier < 3 && network.length > 0)
      throw new Refusal(400, 'Network access is restricted and cannot be overridden at the sandbox level.');
    if (network.length > 1) throw new Refusal(400, 'Network settings are mutually exclusive');
    if (!buildInfo && (cpu || memory || disk || gpu))
      throw new Refusal(400, 'Cannot specify resources with a snapshot');
    if (cpu > 4 || memory > 8 || disk > 10) throw new Refusal(400, 'The request exceeds the maximum per sandbox');
    if (this.sandboxes.some((each) => each.name === name)) throw new Refusal(409, `Sandbox ${name} already exists`);
    const machine = new TestMachine({ home: '/home/daytona' });
    const sandbox = { ...settings, id: randomUUID(), autoStopInterval, autoDeleteInterval, machine };
    this.sandboxes.push(sandbox);
    sandbox.state = buildInfo ? 'building_snapshot' : 'creating';
    void (buildInfo ? this.build : Promise.resolve()).then(() => sandbox.state !== 'destroyed' && this.#boot(sandbox));
    return this.#describe(sandbox);
  }

  #boot(sandbox) {
    sandbox.sessions = new Map();
    sandbox.booting = sandbox.machine.start().then(() => {
      if (sandbox.state !== 'destroyed') this.#touch(sandbox).state = 'started';
    });
  }

  #touch(sandbox) {
    clearTimeout(sandbox.idle);
    if (sandbox.autoStopInterval) sandbox.idle = setTimeout(() => this.stop(sandbox), this.limitsOf(sandbox).runsMs);
    return sandbox;
  }

  #describe({ machine: _machine, sessions: _sessions, idle: _idle, booting: _booting, ...facts }) {
    return { ...facts, toolboxProxyUrl: `${this.url}/toolbox` };
  }

  #find(id) {
    const sandbox = this.sandboxes.find((each) => each.id === id || each.name === id);
    if (!sandbox) throw new Refusal(404, `Sandbox with ID or name ${id} not found`);
    return sandbox;
  }

  #settled(id) {
    const sandbox = this.#find(id);
    if (['creating', 'starting', 'stopping'].includes(sandbox.state))
      throw new Refusal(409, 'Sandbox state change in progress');
    return sandbox;
  }

  #started(id) {
    const sandbox = this.#find(id);
    if (sandbox.state !== 'started')
      throw new Refusal(400, 'bad request: no IP address found. Is the Sandbox started?');
    return this.#touch(sandbox);
  }

  #start(sandbox) {
    if (sandbox.state !== 'started') this.#boot(Object.assign(sandbox, { state: 'starting' }));
    return this.#describe(sandbox);
  }

  #askToStop(sandbox) {
    if (sandbox.state !== 'started') throw new Refusal(400, 'Sandbox is not started');
    void this.stop(sandbox);
    return this.#describe(sandbox);
  }

  async #remove(sandbox) {
    await this.destroy(sandbox);
    return { ...this.#describe(sandbox), state: 'destroying' };
  }

  #list({ labels = '{}', cursor }) {
    const wanted = Object.entries(JSON.parse(labels));
    const matching = this.sandboxes.filter((each) => wanted.every(([key, value]) => each.labels[key] === value));
    const [page, nextCursor] = pageOf(matching, cursor, 2);
    return { items: page.map((each) => this.#describe(each)), nextCursor };
  }

  async #execute({ machine }, { command }) {
    const { code, stdout, stderr } = await machine.run(['bash'], { input: command });
    return { exitCode: code, result: `${stdout}${stderr}` };
  }

  #openSession({ sessions }, { sessionId }) {
    if (sessions.has(sessionId)) throw new Refusal(409, 'session already exists');
    sessions.set(sessionId, new Map());
  }

  #session(id, sessionId) {
    const session = this.#started(id).sessions.get(sessionId);
    if (!session) throw new Refusal(404, 'session not found');
    return session;
  }

  #command(id, sessionId, commandId) {
    const command = this.#session(id, sessionId).get(commandId);
    if (!command) throw new Refusal(404, 'command not found');
    return command;
  }

  #endSession(id, sessionId) {
    const commands = [...this.#session(id, sessionId).values()];
    this.#find(id).sessions.delete(sessionId);
    for (const { child, log } of commands) {
      if (!log.ended) terminateTree(child.pid);
      log.end();
    }
  }

  #exec({ command: text, runAsync, suppressInputEcho }, id, sessionId) {
    const session = this.#session(id, sessionId);
    if (!runAsync || session.size > 0)
      throw new Refusal(501, 'The stand-in runs one command a session, in the background');
    const child = this.#find(id).machine.spawn(['bash', '-c', `{ ${text}; }; exit`]);
    const command = { child, facts: { id: randomUUID(), command: text }, log: new Log(), echo: !suppressInputEcho };
    session.set(command.facts.id, command);
    for (const [input, prefix] of [
      [child.stdout, STDOUT],
      [child.stderr, STDERR],
    ])
      createInterface({ input }).on('line', (line) => command.log.add(`${prefix}${line}\n`));
    void once(child, 'close').then(([code]) => {
      command.facts.exitCode = code ?? 137;
      command.log.end();
    });
    return { cmdId: command.facts.id };
  }

  async #input({ child, facts, log, echo }, { data }) {
    if (facts.exitCode !== undefined)
      throw new Refusal(410, `command has already completed with exit code ${facts.exitCode}`);
    const line = data.endsWith('\n') ? data : `${data}\n`;
    await writeTo(child.stdin, line);
    if (echo) log.add(STDOUT + line);
  }

  /** Polls the log from its beginning, and sends it in pieces that pay no heed to lines or prefixes. */
  async #stream({ log }, client) {
    client.on('error', () => {});
    for (let next = 0; client.readyState === client.OPEN; ) {
      const entries = log.entries.slice(next, next + 256);
      next += entries.length;
      if (entries.length === 0) await (log.ended ? client.close() : delay(20));
      const bytes = Buffer.from(entries.join(''));
      const last = bytes.length - (this.lastPiece || bytes.length % PIECE || PIECE);
      for (let at = 0; at < last; at += PIECE) client.send(bytes.subarray(at, Math.min(at + PIECE, last)));
      if (bytes.length > 0) await new Promise((sent) => client.send(bytes.subarray(last), sent));
    }
  }

  async #upload({ machine }, { bytes, headers }) {
    const form = await new Response(bytes, { headers: { 'content-type': headers['content-type'] } }).formData();
    await machine.writeFile(form.get('files[0].path'), Buffer.from(await form.get('files[0].file').arrayBuffer()));
  }

  async #download({ machine }, { body: { paths }, response }) {
    const boundary = 'DAYTONA-FILE-BOUNDARY';
    response.writeHead(200, { 'content-type': `multipart/form-data; boundary=${boundary}` });
    for (const path of paths) {
      const content = await machine.readFile(path);
      const [name, type] = content ? ['file', 'application/octet-stream'] : ['error', 'application/json'];
      response.write(
        `--${boundary}\r\nContent-Type: ${type}\r\nContent-Disposition: form-data; name="${name}"; filename="${path}"\r\n\r\n`,
      );
      response.write(content ?? JSON.stringify({ statusCode: 404, message: `file not found: ${path}` }));
      response.write('\r\n');
    }
    response.write(`--${boundary}--\r\n`);
  }
}

export const startDaytona = () => new DaytonaStandIn().listen();
