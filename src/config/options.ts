import type { OptionReader } from '../../backends/contract.ts';
import { expandPath } from './home.ts';
import type { BackendSettings } from './settings.ts';
import { validate } from './validate.ts';

export function optionReader(backend: BackendSettings, hostHome: string): OptionReader {
  return {
    parse: (schema) => validate(schema, backend.options, backend, ['backends', backend.name]),
    path: (written) => expandPath(written, backend.baseDirOf?.(written) ?? backend.baseDir, hostHome),
  };
}
