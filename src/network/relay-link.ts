// The host's end of the relay. It starts the relay in one of the sandbox's shells, and speaks HTTP/2 over that shell's
// stdin and stdout, so that many connections share one channel. Each stream is one connection to the proxy.
import { createServer, type ServerHttp2Stream } from 'node:http2';
import { Duplex } from 'node:stream';
import type { Channel } from '../../backends/contract.ts';
import { Countdown } from '../base/waiting.ts';
import { MOST_CONNECTIONS, READY, RELAY_PROGRAM } from './relay-program.ts';

const READY_MS = 60_000;
const MAX_STDERR_CHARS = 4_000;
// Together they bound what a sandbox can make Cordon hold.
const MOST_STREAMS = 2 * MOST_CONNECTIONS;
const STREAM_WINDOW = 128 * 1024;
const LINK_WINDOW = 16 * 1024 ** 2;

export type RelayLink = { readonly alive: boolean; javaOptions: string; close(): void };

type Start = { channel: Channel; node: string; port: number; serve(client: Duplex): void };

function hearReady({ stderr, closed }: Channel): Promise<{ javaOptions: string } | { complaint: string }> {
  return new Promise((resolve) => {
    let said = '';
    const timer = new Countdown(READY_MS, () => resolve({ complaint: 'it did not answer' }));
    stderr.on('data', (chunk: Buffer) => {
      said = (said + chunk).slice(-MAX_STDERR_CHARS);
      const javaOptions = new RegExp(`${READY} (.*)\n`).exec(said)?.[1];
      if (javaOptions === undefined) return;
      timer.cancel();
      resolve({ javaOptions });
    });
    void closed.then((cause) => {
      timer.cancel();
      resolve({ complaint: said.trim().split('\n').slice(-3).join(' ') || cause || 'it ended without a word' });
    });
  });
}

/** Node's HTTP/1 server garbles its answers when it is handed the stream itself. */
function socketOver(stream: ServerHttp2Stream): Duplex {
  const socket = new Duplex({
    read: () => void stream.resume(),
    // Each write waits for the link, and a chunked answer comes as three small pieces a chunk, so they go together.
    writableHighWaterMark: STREAM_WINDOW,
    writev: (pieces, done) => void stream.write(Buffer.concat(pieces.map(({ chunk }) => chunk)), () => done()),
    final: (done) => void stream.end(() => done()),
    destroy(_error, done) {
      stream.destroy(socket.writableFinished ? undefined : new Error('cut short'));
      done(null);
    },
  });
  stream.on('data', (bytes) => socket.push(bytes) || stream.pause());
  stream.once('end', () => socket.push(null));
  stream.once('close', () => (stream.readableEnded && socket.writableEnded && !stream.aborted) || socket.destroy());
  stream.on('timeout', () => socket.emit('timeout'));
  return Object.assign(socket, {
    setTimeout: (ms: number) => stream.setTimeout(ms),
  });
}

/** Turns a shell in the sandbox into the relay. `node` is a command, as shell text. Resolves to a complaint if it fails. */
export async function startRelay({ channel, node, port, serve }: Start): Promise<RelayLink | string> {
  const program = `'${RELAY_PROGRAM.replaceAll("'", `'\\''`)}'`;
  // Node starts a thread for each core unless told, and threads count against a container's limit.
  channel.stdin.write(`cd /; unset NODE_OPTIONS; exec ${node} --v8-pool-size=1 -e ${program} ${port}\n`);
  // Nothing more may be written until then, or the shell would read it.
  const heard = await hearReady(channel);
  if ('complaint' in heard) {
    channel.destroy();
    return heard.complaint;
  }

  const link = new Duplex({
    read: () => void channel.stdout.resume(),
    write: (bytes, _encoding, done) => void channel.stdin.write(bytes, () => done()),
  });
  const close = () => void link.destroy();
  link.on('error', close).once('close', () => channel.destroy());
  channel.stdout.on('data', (bytes) => link.push(bytes) || channel.stdout.pause());
  channel.stdout.once('end', close);
  void channel.closed.then(close);

  const clients = new Map<string | undefined, Duplex>();
  const settings = { maxConcurrentStreams: MOST_STREAMS, initialWindowSize: STREAM_WINDOW };
  createServer({ settings, maxSessionMemory: 256 })
    .on('session', (session) => {
      session.once('close', close).setLocalWindowSize(LINK_WINDOW);
    })
    .on('stream', (stream, headers) => {
      stream.on('error', () => {});
      if (stream.destroyed || stream.closed) return;
      if (headers[':method'] === 'DELETE') {
        clients.get(headers[':path'])?.destroy();
        return stream.respond({}, { endStream: true });
      }
      stream.respond();
      const path = `/${stream.id}`;
      const client = socketOver(stream).once('close', () => clients.delete(path));
      clients.set(path, client);
      serve(client);
    })
    .emit('connection', link);
  return {
    get alive() {
      return !link.destroyed;
    },
    javaOptions: heard.javaOptions,
    close,
  };
}
