import { posix } from 'node:path';
import type { Ajv, ErrorObject } from 'ajv';
import { CordonError, messageOf } from '../../base/errors.ts';
import { absoluteFrom } from '../../base/paths.ts';
import type { ToolDefinition } from '../../model/types.ts';
import type { Sandbox } from '../../sandbox/types.ts';

type Schema = { properties?: Record<string, { type?: unknown }>; required?: string[] };

let validator: Promise<Ajv> | undefined;

/** An error for the model: its call cannot be done as it stands. */
export function badCall(message: string): CordonError {
  return new CordonError('INVALID_ARGUMENT', message);
}

/** The arguments as the tool's schema wants them, with defaults filled in. */
export async function checkArguments(tool: ToolDefinition, given: unknown): Promise<Record<string, unknown>> {
  validator ??= import('ajv').then(
    ({ Ajv }) => new Ajv({ coerceTypes: true, useDefaults: true, allErrors: true, strict: false, logger: false }),
  );
  const schema: Schema = tool.parameters;
  const args = tidy(toObject(given), schema);
  // Ajv keeps what it has compiled, by the schema's identity.
  const validate = (await validator).compile(tool.parameters);
  if (validate(args)) return args;
  const names = Object.keys(schema.properties ?? {}).map((name) =>
    schema.required?.includes(name) ? name : `${name}?`,
  );
  const problems = (validate.errors ?? []).map(describe).join('; ');
  throw badCall(`Nothing was run: ${problems}. ${tool.name} takes: ${names.join(', ')}.`);
}

function toObject(given: unknown): object {
  let value = given ?? {};
  try {
    // Some models encode their arguments twice.
    for (let pass = 0; pass < 2 && typeof value === 'string'; pass++) value = JSON.parse(value.trim() || '{}');
  } catch (error) {
    throw badCall(
      `Nothing was run: the arguments are not valid JSON (${messageOf(error)}). ` +
        'If they were cut off, send the call again, in smaller parts if it is long.',
    );
  }
  if (typeof value === 'object' && value !== null && !Array.isArray(value)) return value;
  throw badCall('Nothing was run: the arguments must be one JSON object.');
}

/** Mends slips that have only one meaning. An unknown argument that asks for something stays, to be refused. */
function tidy(args: object, { properties = {} }: Schema): Record<string, unknown> {
  const kept: [string, unknown][] = [];
  for (const [name, value] of Object.entries(args)) {
    const property = Object.hasOwn(properties, name) ? properties[name] : undefined;
    const isBlank = value === '' && property?.type !== 'string';
    if (value === null || value === undefined || isBlank || (!property && value === false)) continue;
    kept.push([name, property?.type === 'boolean' && typeof value === 'string' ? value.toLowerCase() : value]);
  }
  return Object.fromEntries(kept);
}

function describe({ keyword, instancePath, params, message }: ErrorObject): string {
  const name = instancePath.slice(1) || 'the arguments';
  if (keyword === 'required') return `${params.missingProperty} is missing`;
  if (keyword === 'additionalProperties') return `there is no argument ${params.additionalProperty}`;
  if (keyword === 'enum') return `${name} must be one of ${params.allowedValues.join(', ')}`;
  if (keyword === 'minLength' && params.limit === 1) return `${name} must not be empty`;
  return `${name} ${message}`;
}

export const PATH_PARAMETER = {
  type: 'string',
  minLength: 1,
  description: "Absolute, or relative to the terminal's current folder",
};

export const SUDO_PARAMETER = { type: 'boolean', description: 'Act as root. The user must approve it' };

/** On the target. `..` stays as written, since it applies after links. */
export function resolvePath(sandbox: Sandbox, path: string): string {
  const parts = absoluteFrom({ cwd: sandbox.cwd, home: sandbox.info.home }, path).split('/');
  return `/${parts.filter((part) => part !== '' && part !== '.').join('/')}`;
}

/** The short way to name an absolute path from the current folder. */
export function displayPath(sandbox: Sandbox, path: string): string {
  const prefix = posix.join(sandbox.cwd, '/');
  if (!path.startsWith(prefix)) return path;
  const rest = path.slice(prefix.length);
  return rest.startsWith('~') ? `./${rest}` : rest;
}
