import { expect, test } from 'vitest';
import { isPublicAddress } from '../../src/network/filter.ts';
import { canonicalAddress } from '../../src/policy/hosts.ts';

const PRIVATE_V4 = `0.0.0.0 0.255.255.255 10.0.0.0 10.255.255.255 100.64.0.0 100.100.100.200 100.127.255.255 127.0.0.1
  127.255.255.255 169.254.0.0 169.254.169.254 168.63.129.16 172.16.0.0 172.31.255.255 192.0.0.192 192.168.0.0
  192.168.255.255 198.18.0.0 198.19.255.255 203.0.113.7 224.0.0.1 240.0.0.1 255.255.255.255`.split(/\s+/);
const PUBLIC_V4 = `1.0.0.0 9.255.255.255 11.0.0.0 100.63.255.255 100.128.0.0 126.255.255.255 128.0.0.0 169.253.255.255
  169.255.0.0 172.15.255.255 172.32.0.0 192.167.255.255 192.169.0.0 198.20.0.0 223.255.255.255`.split(/\s+/);
const formsOf = (address) => [address, `::ffff:${address}`, `0:0:0:0:0:FFFF:${address}`, `64:ff9b::${address}`];

test('special IPv4 ranges are private in every form, up to their edges', () => {
  expect(PRIVATE_V4.flatMap(formsOf).filter(isPublicAddress)).toEqual([]);
  expect(PUBLIC_V4.flatMap(formsOf).filter((address) => !isPublicAddress(address))).toEqual([]);
});

test.each([
  ...['::', '::1', '::8.8.8.8', 'fe80::1', 'fe80::1%eth0', 'fec0::1', 'fc00::', 'fd00:ec2::254', 'ff02::1'],
  ...['64:ff9b:1::a00:1', '2002:a00:1::', '2001::a00:1', '2001:db8::1', '100::1', '::ffff:0:10.0.0.1'],
])('%s is private', (address) => {
  expect(isPublicAddress(address)).toBe(false);
});

test.each(['2001:200::1', '2606:4700::1111', '2A00:1450::1'])('%s is public', (address) => {
  expect(isPublicAddress(address)).toBe(true);
});

test.each([
  ['FD00:0:0:0:0:0:0:01', 'fd00::1'],
  ['::ffff:7f00:1', '127.0.0.1'],
  ['fe80::1%lo', 'fe80::1'],
])('%s is spelt %s', (written, canonical) => {
  expect(canonicalAddress(written)).toBe(canonical);
});
