import { once } from 'node:events';
import { createServer, type Socket } from 'node:net';
import type { Duplex } from 'node:stream';
import { CordonError, codeOf, messageOf } from '../kit.ts';

/** Offers a port of the remote machine's loopback on the host's loopback. Resolves to the way to stop. */
export async function forwardPort(port: number, openTunnel: () => Promise<Duplex>): Promise<() => void> {
  const sockets = new Set<Socket>();
  const server = createServer({ noDelay: true, allowHalfOpen: true }, async (socket) => {
    sockets.add(socket);
    socket.on('error', () => socket.destroy()).on('close', () => sockets.delete(socket));
    try {
      const tunnel = await openTunnel();
      if (socket.destroyed) return void tunnel.destroy();
      tunnel.on('error', () => socket.destroy());
      socket.on('close', () => tunnel.destroy());
      socket.pipe(tunnel).pipe(socket);
    } catch {
      // Nothing is listening there yet: the client sees what it would see locally.
      socket.destroy();
    }
  });
  try {
    await once(server.listen(port, '127.0.0.1'), 'listening');
  } catch (cause) {
    const why = codeOf(cause) === 'EADDRINUSE' ? 'it is in use on this machine' : messageOf(cause);
    throw new CordonError('BACKEND_FAILED', `Cannot forward port ${port}: ${why}. Free it, or change terminal.ports.`, {
      cause,
    });
  }
  return () => {
    server.close();
    for (const socket of sockets) socket.destroy();
  };
}
