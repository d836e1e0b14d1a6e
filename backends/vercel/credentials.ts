import { type Environment, missingCredentials } from '../kit.ts';

export const CREDENTIALS_FIX =
  'Set VERCEL_TOKEN, VERCEL_TEAM_ID and VERCEL_PROJECT_ID, or a fresh VERCEL_OIDC_TOKEN from `vercel env pull`.';

export type Credentials = { token: string; teamId: string; projectId: string };

function fromOidc(token: string): Credentials | undefined {
  try {
    const claims = JSON.parse(Buffer.from(token.split('.')[1] ?? '', 'base64url').toString());
    const { owner_id: teamId, project_id: projectId } = claims;
    return typeof teamId === 'string' && typeof projectId === 'string' ? { token, teamId, projectId } : undefined;
  } catch {
    return undefined;
  }
}

/** Always all three: left to look for itself, the SDK starts a login in the browser and may create a project. */
export function credentialsFrom(env: Environment): Credentials {
  const names = ['VERCEL_TOKEN', 'VERCEL_TEAM_ID', 'VERCEL_PROJECT_ID'];
  const [token, teamId, projectId] = names.map((name) => env[name]?.trim());
  if (token && teamId && projectId) return { token, teamId, projectId };
  const oidc = env.VERCEL_OIDC_TOKEN?.trim();
  const credentials = oidc ? fromOidc(oidc) : undefined;
  if (credentials) return credentials;
  const unset = names.filter((name) => !env[name]?.trim());
  const problem = oidc
    ? 'VERCEL_OIDC_TOKEN is not an OIDC token. '
    : unset.length < names.length
      ? `It lacks ${unset.join(' and ')}. `
      : '';
  throw missingCredentials('vercel', problem + CREDENTIALS_FIX);
}
