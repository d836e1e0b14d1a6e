// The program behind driving-as-user.ts: it answers each line of JSON on stdin with one on stdout.
import { createInterface } from 'node:readline';
import apptainer from '../../../backends/apptainer/index.ts';
import local from '../../../backends/local/index.ts';
import { configure, requestFor, shellOn } from './requests.ts';

let backend = null;
const shells = [];

const calls = {
  async start(name, w, { options = {}, ...more }) {
    const request = requestFor(w, more);
    backend = configure({ apptainer, local }[name], options).create(request);
    return { target: await backend.start(), notices: request.notices };
  },
  async sh(script, shell) {
    shells[shell] ??= shellOn(await backend.spawn());
    return shells[shell](script);
  },
  refresh: () => backend.refresh(),
  stop: () => backend.stop(),
};

for await (const line of createInterface(process.stdin)) {
  const [name, ...args] = JSON.parse(line);
  const answer = await calls[name](...args).then(
    (value) => ({ value }),
    (error) => ({ error: error.message }),
  );
  console.log(JSON.stringify(answer));
}
await backend?.stop();
