import { join } from 'node:path';
import { quote } from '../../../src/base/text/quote.ts';
import { protectionsAt } from './protections.ts';

export const configure = (driver, options = {}) =>
  driver({ parse: (schema) => schema.parse(options), path: (written) => written });

export function requestFor(w, { protect = {}, ...more } = {}) {
  const notices = [];
  return {
    id: 'test',
    session: null,
    owner: 'test',
    workspace: w.workspace,
    hostHome: w.home,
    hostEnv: w.env,
    stateDir: join(w.home, '.cordon/sandboxes/test'),
    cacheDir: join(w.home, '.cordon/cache'),
    copyWorkspace: false,
    requireSandbox: false,
    network: 'open',
    credentials: [],
    ports: [],
    idleSeconds: 60,
    protections: (place) => protectionsAt(place, protect),
    notice: (text) => notices.push(text),
    progress() {},
    notices,
    ...more,
  };
}

/** Runs scripts one after another on a bare channel. `out` holds both streams. */
export function shellOn(channel) {
  let heard = '';
  let onData = () => {};
  channel.stderr.resume();
  channel.stdout.on('data', (chunk) => {
    heard += chunk;
    onData();
  });
  return (script) =>
    new Promise((resolve, reject) => {
      onData = () => {
        const [, out, code] = /^(.*)<end (\d+)>\n$/s.exec(heard) ?? [];
        if (code === undefined) return;
        heard = '';
        resolve({ out: out.trim(), code: Number(code) });
      };
      channel.closed.then(() => reject(new Error(`The shell ended after: ${heard}`)));
      channel.stdin.write(`sh -c ${quote(script)} </dev/null 2>&1; echo "<end $?>"\n`);
    });
}
