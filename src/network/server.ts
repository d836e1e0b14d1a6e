import { once } from 'node:events';
import { Agent, createServer, type IncomingMessage } from 'node:http';
import { connect, isIP, type LookupFunction, type Socket } from 'node:net';
import type { Duplex } from 'node:stream';
import { RequestError, Server } from 'proxy-chain';
import type { RefusedHost } from '../../backends/contract.ts';
import { codeOf, messageOf } from '../base/errors.ts';
import { addressOf, canonicalHost, type HostPort } from '../policy/hosts.ts';
import type { Passage } from './filter.ts';

type Parts = {
  judge(destination: HostPort): Promise<Passage>;
  onRefusal(refusal: RefusedHost): void;
  onPassage(address: string): void;
};

/** Connects to these addresses and no other: a second lookup could be answered differently. */
function dial({ host, port }: HostPort, addresses: string[]): Socket {
  const lookup: LookupFunction = (_name, _options, answer) => {
    const found = addresses.map((address) => ({ address, family: isIP(address) }));
    process.nextTick(answer, null, found);
  };
  return connect({ host, port, lookup, autoSelectFamily: true, allowHalfOpen: true, noDelay: true });
}

/** A server that holds many sites picks one by this header, so it must name the one that was checked. */
function pinHostHeader(request: IncomingMessage): void {
  const others = request.rawHeaders.filter((_, index, all) => all[index - (index % 2)]?.toLowerCase() !== 'host');
  request.rawHeaders = ['Host', new URL(request.url ?? '').host, ...others];
}

function tunnelTo(target: Socket) {
  const tunnel = createServer().removeAllListeners('connection');
  return tunnel.on('connection', (client) => {
    target.on('error', () => client.destroy());
    client.pipe(target).pipe(client);
  });
}

/**
 * An HTTP proxy that listens nowhere, and serves the connections that it is given. proxy-chain speaks the protocol.
 * The connections out are made here, because its own cannot be closed from outside, and fail without an answer.
 */
export function createProxyServer({ judge, onRefusal, onPassage }: Parts): (client: Duplex) => void {
  const targets = new WeakMap<Duplex, Set<Socket>>();

  async function reach(destination: HostPort, client: Duplex): Promise<Socket> {
    const passage = await judge(destination);
    if ('why' in passage) {
      onRefusal({ host: destination.host, why: passage.why });
      throw new RequestError(`Cordon refused a connection to ${destination.host}: ${passage.why}\n`, 403);
    }
    if (client.destroyed) throw new Error('the client has left');
    onPassage(addressOf(destination));
    const target = dial(destination, passage.addresses).on('error', () => {});
    targets.get(client)?.add(target);
    target.once('close', () => targets.get(client)?.delete(target));
    await once(target, 'connect');
    return target;
  }

  const { server } = new Server({
    authRealm: 'Cordon',
    async prepareRequestFunction({ request, hostname, port, isHttp }) {
      const host = canonicalHost(hostname);
      if (host === undefined || !port) throw new RequestError('That is not a host and a port.\n', 400);
      const target = await reach({ host, port }, request.socket).catch((error: unknown) => {
        if (error instanceof RequestError) throw error;
        const why = codeOf(error) ?? messageOf(error);
        throw new RequestError(`${addressOf({ host, port })} is allowed, but cannot be reached: ${why}.\n`, 502);
      });
      if (!isHttp) return { customConnectServer: tunnelTo(target) };
      pinHostHeader(request);
      return { httpAgent: Object.assign(new Agent(), { createConnection: () => target }) };
    },
  });

  return (client) => {
    const own = new Set<Socket>();
    targets.set(client, own);
    client.once('close', () => {
      for (const target of own) {
        // When the client has ended in good order, the last of what it sent may still be on its way.
        if (target.writableEnded) target.unref().destroySoon();
        else target.destroy();
      }
    });
    // proxy-chain drops a connection that has no address.
    server.emit('connection', Object.assign(client, { remoteAddress: 'sandbox' }));
  };
}
