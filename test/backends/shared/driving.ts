import { onTestFinished } from 'vitest';
import { configure, requestFor, shellOn } from './requests.ts';

export { configure, requestFor, shellOn };

/** Starts a driver directly, with one shell open, and stops it when the test ends. */
export async function drive(driver, w, { options = {}, ...more } = {}) {
  const request = requestFor(w, more);
  const backend = configure(driver, options).create(request);
  onTestFinished(() => backend.stop());
  const target = await backend.start();
  const channel = await backend.spawn();
  const another = async () => shellOn(await backend.spawn());
  return { backend, target, channel, request, notices: request.notices, sh: shellOn(channel), another };
}
