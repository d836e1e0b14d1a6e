import { randomBytes } from 'node:crypto';
import { messageOf } from '../base/errors.ts';
import type { Services } from '../sandbox/deps.ts';
import type { Notices } from '../sandbox/notices.ts';
import type { StartOptions } from '../sandbox/start.ts';
import { Sessions, type Setting } from './named-sessions.ts';
import { readClaims } from './owners.ts';
import { passedThrough } from './request.ts';

/** Which sandbox this is, and what a named session keeps of it. */
type Identity = Pick<StartOptions, 'savedState' | 'onChanges'> & {
  id: string;
  abandon?(): void;
  arrive?(setting: Setting): void;
};

/** Shorter values, such as `1` or `true`, are in too many others to be told apart. */
const SHORTEST_SECRET = 6;

function enterSession({ settings, store, configFile, secrets }: Services, name: string, notices: Notices): Identity {
  const sessions = new Sessions(store);
  const origin = {
    backend: settings.backend.name,
    workspace: settings.workspace,
    configFile: configFile ?? null,
  };
  const { id, isNew, ...savedState } = sessions.enter(name, origin);
  const unstorable = [...secrets, ...Object.values(passedThrough(settings))].filter(
    ({ length }) => length >= SHORTEST_SECRET,
  );
  return {
    id,
    savedState,
    abandon() {
      const isInUse = readClaims(settings.home).some((claim) => claim.id === id && claim.live);
      if (isNew && !isInUse) sessions.forget(name);
    },
    arrive(setting) {
      try {
        for (const text of sessions.arrive(name, setting)) notices.add(text);
      } catch (error) {
        notices.add(`Could not check whether the session's settings have changed. ${messageOf(error)}`);
      }
    },
    onChanges({ cwd, variables }) {
      const storable = new Map(variables);
      for (const [variable, value] of variables) {
        if (!unstorable.some((secret) => value?.includes(secret))) continue;
        storable.set(variable, null);
        notices.add(`${variable} holds a value from the host's environment, so the session will not keep it.`);
      }
      try {
        sessions.merge(name, { cwd, variables: storable });
      } catch (error) {
        notices.add(`The session's folder and variables were not saved. ${messageOf(error)}`);
      }
    },
  };
}

export function identityFor(services: Services, session: string | undefined, notices: Notices): Identity {
  return session === undefined ? { id: randomBytes(6).toString('hex') } : enterSession(services, session, notices);
}
