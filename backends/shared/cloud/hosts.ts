import { isIPv4 } from 'node:net';
import { CordonError } from '../../../src/base/errors.ts';

const DOMAIN = /^(\*\.)?[\w-]+(\.[\w-]+)*$/;

/** A `policy.network` list for a provider that filters by domain and by IPv4 range, on whatever port. */
export function splitHosts(hosts: string[], backend: string): { domains: string[]; ranges: string[] } {
  const unfit = hosts.find((host) => !DOMAIN.test(host));
  if (unfit !== undefined) {
    throw new CordonError(
      'UNSUPPORTED',
      `The ${backend} backend cannot enforce "${unfit}" of policy.network. List names or IPv4 addresses, without ports.`,
    );
  }
  return { domains: hosts.filter((host) => !isIPv4(host)), ranges: hosts.filter(isIPv4).map((host) => `${host}/32`) };
}
