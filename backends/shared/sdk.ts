import { CordonError, codeOf, messageOf } from '../../src/base/errors.ts';

/** Loads a driver's SDK, which is an optional peer dependency. `spec` is its name and version, as npm takes them. */
export async function loadSdk<Sdk>(backend: string, spec: string, load: () => Promise<Sdk>): Promise<Sdk> {
  try {
    return await load();
  } catch (cause) {
    const problem =
      codeOf(cause) === 'ERR_MODULE_NOT_FOUND' ? 'is not installed' : `did not load (${messageOf(cause)})`;
    throw new CordonError(
      'CONFIG',
      `The ${backend} backend needs an SDK, which ${problem}. Run \`npm install ${spec}\` ` +
        'where Cordon is installed, with -g if Cordon is installed globally.',
      { cause },
    );
  }
}
