import { lookup } from 'node:dns/promises';
import { BlockList, isIP, isIPv4 } from 'node:net';
import { networkInterfaces } from 'node:os';
import { addressOf, canonicalAddress, embeddedV4, type HostPort, hostList } from '../policy/hosts.ts';

function rangesOf(family: 'ipv4' | 'ipv6', ranges: string[]): BlockList {
  const list = new BlockList();
  for (const [prefix = '', length] of ranges.map((range) => range.split('/'))) {
    list.addSubnet(prefix, Number(length), family);
  }
  return list;
}

const SPECIAL_V4 = rangesOf('ipv4', [
  ...['0.0.0.0/8', '127.0.0.0/8', '169.254.0.0/16'],
  ...['10.0.0.0/8', '100.64.0.0/10', '172.16.0.0/12', '192.168.0.0/16'],
  ...['192.0.0.0/24', '192.0.2.0/24', '192.88.99.0/24', '198.18.0.0/15', '198.51.100.0/24', '203.0.113.0/24'],
  '224.0.0.0/3',
  // Azure's host agent, which looks like a public address.
  '168.63.129.16/32',
]);
const GLOBAL_V6 = rangesOf('ipv6', ['2000::/3']);
// Teredo and 6to4, the first two, lead to an IPv4 address of the sender's choice.
const SPECIAL_V6 = rangesOf('ipv6', ['2001::/23', '2002::/16', '2001:db8::/32', '3fff::/20']);

/** Whether it belongs to the internet at large, and not to a machine, a site or a cloud's own services. */
export function isPublicAddress(written: string): boolean {
  const canonical = canonicalAddress(written);
  // On a network with only IPv6, every IPv4 host has such a NAT64 address.
  const address = embeddedV4(canonical, '64:ff9b::') ?? canonical;
  if (isIPv4(address)) return !SPECIAL_V4.check(address, 'ipv4');
  return GLOBAL_V6.check(address, 'ipv6') && !SPECIAL_V6.check(address, 'ipv6');
}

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
