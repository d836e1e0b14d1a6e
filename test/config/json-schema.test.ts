import { readFileSync } from 'node:fs';
import { Ajv } from 'ajv';
import { expect, test } from 'vitest';
import { parse } from 'yaml';
import { configJsonSchema } from '../../src/config/json-schema.ts';
import { world } from '../support/world.ts';
import { load } from './support.ts';

const doc = (name) => readFileSync(new URL(`../../docs/${name}`, import.meta.url), 'utf8');

test('the published schema is current (`cordon config schema > docs/config.schema.json`, then format it)', () => {
  expect(JSON.parse(doc('config.schema.json'))).toEqual(configJsonSchema());
});

test('the example in the docs loads, and an editor would accept it and refuse a typo', async () => {
  const example = /```yaml\n([^`]*)```/.exec(doc('reference/config.md'))[1];
  expect((await load(world({ config: example }))).notices).toEqual([]);
  const accepts = new Ajv({ allowUnionTypes: true }).compile(configJsonSchema());
  expect(accepts(parse(example)), JSON.stringify(accepts.errors)).toBe(true);
  expect(accepts({ approvals: { mode: false }, policy: { network: ['*.example.com'] } })).toBe(true);
  expect(accepts({ terminal: { backnd: 'docker' } })).toBe(false);
});

test('the docs name every key', () => {
  const keysOf = (schema) => [
    ...Object.entries(schema.properties ?? {}).flatMap(([key, inner]) => [key, ...keysOf(inner)]),
    ...[...(schema.anyOf ?? []), schema.additionalProperties || []].flat().flatMap(keysOf),
  ];
  const words = new Set(
    doc('reference/config.md')
      .match(/`[^`\n]+`/g)
      .flatMap((code) => code.match(/\w+/g)),
  );
  const keys = keysOf(configJsonSchema());
  expect(keys).toContain('request_timeout_seconds');
  expect(keys.filter((key) => !words.has(key))).toEqual([]);
});
