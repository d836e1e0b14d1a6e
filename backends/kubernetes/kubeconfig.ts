import { statSync } from 'node:fs';
import { delimiter, join, resolve } from 'node:path';
import type { KubeConfig } from '@kubernetes/client-node';
import { CordonError, type DriverContext, messageOf } from '../kit.ts';
import { guardCredentialPlugin } from './credential-plugin.ts';
import type { KubernetesOptions } from './options.ts';

export type Sdk = typeof import('@kubernetes/client-node');

/** Finds credentials as kubectl does, but never falls back on an unauthenticated localhost:8080. */
export function loadKubeconfig(sdk: Sdk, options: KubernetesOptions, context: DriverContext): KubeConfig {
  const { hostEnv, hostHome } = context;
  const listed = options.kubeconfig ? [options.kubeconfig] : hostEnv.KUBECONFIG?.split(delimiter).filter(Boolean);
  const wanted = listed?.length ? listed : [join(hostHome, '.kube/config')];
  const files = wanted.filter((file) => statSync(file, { throwIfNoEntry: false })?.size);
  const config = new sdk.KubeConfig();
  if (files.length > 0) {
    const parts = files.map((file) => readKubeconfig(sdk, file));
    // Look-ups take the first entry of a name, so the first file wins.
    config.loadFromOptions({
      clusters: parts.flatMap((part) => part.clusters),
      contexts: parts.flatMap((part) => part.contexts),
      users: parts.flatMap((part) => part.users),
      currentContext: options.context ?? parts.find((part) => part.currentContext)?.currentContext ?? '',
    });
    const user = config.getCurrentUser();
    const from = files[parts.findIndex((part) => part.users.some(({ name }) => name === user?.name))];
    if (user && from) guardCredentialPlugin(user, resolve(from), context);
  } else if (hostEnv.KUBERNETES_SERVICE_HOST && !listed?.length && !options.context) {
    config.loadFromCluster();
  } else {
    throw new CordonError(
      'CONFIG',
      `No Kubernetes credentials: ${wanted.join(' or ')} is missing or empty. Set KUBECONFIG, or the backend's kubeconfig.`,
    );
  }
  if (!config.getCurrentCluster()) {
    const known = config.contexts.map(({ name }) => name).join(', ') || 'none';
    const problem = config.currentContext
      ? `no cluster for the context "${config.currentContext}"`
      : 'no current context';
    throw new CordonError(
      'CONFIG',
      `${files.join(', ')} has ${problem}. Set the backend's context to one of: ${known}.`,
    );
  }
  return config;
}

function readKubeconfig(sdk: Sdk, file: string): KubeConfig {
  const config = new sdk.KubeConfig();
  try {
    config.loadFromFile(file, { onInvalidEntry: 'filter' });
  } catch (cause) {
    // Only the first line: the rest quotes the file, tokens and all.
    const reason = cause instanceof TypeError ? 'it is not in that format' : messageOf(cause).split('\n')[0];
    throw new CordonError('CONFIG', `Cannot read the kubeconfig ${file}: ${reason}.`);
  }
  return config;
}
