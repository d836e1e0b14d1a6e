import type { Daytona, DaytonaConfig, Sandbox } from '@daytona/sdk';
import {
  type Environment,
  ignoreStatus,
  isTransient,
  loadSdk,
  missingCredentials,
  type ServiceCall,
  type ServiceFailure,
  serviceCaller,
} from '../kit.ts';

type Sdk = typeof import('@daytona/sdk');

const CREDENTIALS_FIX = 'Set DAYTONA_API_KEY, or DAYTONA_JWT_TOKEN and DAYTONA_ORGANIZATION_ID.';
const REQUEST_LIMIT_MS = 120_000;
const TELEMETRY_SWITCHES = ['DAYTONA_OTEL_ENABLED', 'DAYTONA_EXPERIMENTAL_OTEL_ENABLED'];
export const [BAD_REQUEST, NOT_FOUND, CONFLICT, GONE] = [400, 404, 409, 410];

/** Daytona refuses to change a sandbox that is between two states. */
export const whileBusy = (failure: ServiceFailure): boolean =>
  isTransient(failure) || failure.status === CONFLICT || /state change in progress/i.test(failure.said);

export const isRemoved = ({ state }: Sandbox): boolean => state === 'destroyed' || state === 'destroying';

function credentialsFrom(env: Environment): DaytonaConfig {
  const [apiKey, jwtToken, organizationId] = ['API_KEY', 'JWT_TOKEN', 'ORGANIZATION_ID'].map((name) =>
    env[`DAYTONA_${name}`]?.trim(),
  );
  if (apiKey) return { apiKey };
  if (jwtToken && organizationId) return { jwtToken, organizationId };
  throw missingCredentials('daytona', CREDENTIALS_FIX);
}

/** The SDK fills in what is unset from the current folder's `.env`, which belongs to the project and not to the user. */
function clientOf(sdk: Sdk, config: DaytonaConfig): Daytona {
  const before = TELEMETRY_SWITCHES.map((name) => [name, process.env[name]] as const);
  for (const name of TELEMETRY_SWITCHES) process.env[name] = 'false';
  try {
    const client = new sdk.Daytona(config);
    // No option says "the organisation's default region".
    Reflect.set(client, 'target', config.target);
    return client;
  } finally {
    for (const [name, value] of before) {
      if (value === undefined) delete process.env[name];
      else process.env[name] = value;
    }
  }
}

function failureOf(sdk: Sdk, error: unknown): ServiceFailure | undefined {
  if (error instanceof sdk.DaytonaConnectionError) return { status: undefined, said: error.message };
  if (!(error instanceof sdk.DaytonaError) || error.statusCode === undefined) return undefined;
  // The header is named after the limit that was hit, as in Retry-After-sandbox-create.
  const [, retryAfter] = Object.entries(error.headers ?? {}).find(([name]) => /^retry-after/i.test(name)) ?? [];
  return { status: error.statusCode, said: error.message, retryAfter: retryAfter && String(retryAfter) };
}

/** Daytona's SDK with one user's credentials. */
export class DaytonaApi {
  readonly client: Daytona;
  readonly call: ServiceCall;

  private constructor(sdk: Sdk, config: DaytonaConfig) {
    this.client = clientOf(sdk, config);
    this.call = serviceCaller({
      title: 'Daytona',
      credentialsFix: CREDENTIALS_FIX,
      failureOf: (error) => failureOf(sdk, error),
    });
  }

  static async connect(env: Environment, region: string | undefined): Promise<DaytonaApi> {
    const config = {
      ...credentialsFrom(env),
      apiUrl: env.DAYTONA_API_URL || 'https://app.daytona.io/api',
      target: region ?? (env.DAYTONA_TARGET || undefined),
      requestTimeoutMs: REQUEST_LIMIT_MS,
      // Otherwise it holds a socket for events open.
      useDeprecatedPolling: true,
    };
    return new DaytonaApi(await loadSdk('daytona', '@daytona/sdk@0.227.3', () => import('@daytona/sdk')), config);
  }

  async find(nameOrId: string, signal?: AbortSignal): Promise<Sandbox | undefined> {
    const found = await this.call('find the sandbox', () => this.client.get(nameOrId), { signal }).catch(
      ignoreStatus(NOT_FOUND),
    );
    return found && !isRemoved(found) ? found : undefined;
  }

  async remove(nameOrId: string): Promise<void> {
    const remove = async () => (await this.find(nameOrId))?.delete();
    await this.call('remove the sandbox', remove, { repeatIf: whileBusy }).catch(ignoreStatus(NOT_FOUND));
  }
}
