import { BlockList, isIPv4 } from 'node:net';
import { canonicalAddress, embeddedV4 } from '../policy/hosts.ts';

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
