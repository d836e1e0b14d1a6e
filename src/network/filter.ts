import { lookup } from 'node:dns/promises';
import { isIP } from 'node:net';
import { networkInterfaces } from 'node:os';
import { addressOf, canonicalAddress, type HostPort, hostList } from '../policy/hosts.ts';
import { isPublicAddress } from './public-address.ts';

/** What the filter must know of the world. */
export type AddressLookup = { resolve(name: string): Promise<string[]>; ownAddresses(): string[] };

export type Passage = { addresses: string[] } | { why: string };

export const THIS_MACHINE: AddressLookup = {
  resolve: async (name) => (await lookup(name, { all: true })).map(({ address }) => address),
  ownAddresses: () => Object.values(networkInterfaces()).flatMap((found = []) => found.map(({ address }) => address)),
};

/** Gives the addresses that may be connected to, or the reason for none. It rejects when a name does not resolve. */
export function createFilter(
  hosts: readonly string[],
  { resolve, ownAddresses }: AddressLookup,
): (destination: HostPort) => Promise<Passage> {
  const isListed = hostList(hosts);
  return async (destination) => {
    const { host, port } = destination;
    // Before any lookup, since a name can itself carry data to whoever serves its domain.
    if (!isListed(destination)) {
      return {
        why: `it is not among the allowed hosts. To allow it, add "${addressOf(destination)}" to policy.network.`,
      };
    }
    if (isIP(host)) return { addresses: [host] };
    const found = (await resolve(host)).map(canonicalAddress);
    const own = ownAddresses().map(canonicalAddress);
    const addresses = found.filter(
      (address) => (isPublicAddress(address) && !own.includes(address)) || isListed({ host: address, port }),
    );
    if (addresses.length > 0) return { addresses };
    const [first = ''] = found.toSorted((a, b) => isIP(a) - isIP(b));
    return {
      why:
        `it resolves to ${first}, which is private or this machine's own. ` +
        `To allow it, also add "${addressOf({ host: first, port })}" to policy.network.`,
    };
  };
}
