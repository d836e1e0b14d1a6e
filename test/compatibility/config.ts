// Lists every key of the config and of each driver's section, with the types and values that it takes.
import * as z from 'zod/mini';
import { DRIVERS } from '../../src/config/driver-names.ts';
import { configJsonSchema } from '../../src/config/json-schema.ts';

function* factsOf(path, schema) {
  const { type = [], properties = {}, required = [], items, additionalProperties } = schema;
  const values = 'const' in schema ? [schema.const] : schema.enum;
  yield path;
  for (const each of values?.map((value) => JSON.stringify(value)) ?? [type].flat()) yield `${path}: ${each}`;
  for (const key of required) yield `must give ${path}.${key}`;
  for (const [key, inner] of Object.entries(properties)) yield* factsOf(`${path}.${key}`, inner);
  for (const choice of [...(schema.anyOf ?? []), ...(schema.oneOf ?? [])]) yield* factsOf(path, choice);
  if (items) yield* factsOf(`${path}[]`, items);
  if (typeof additionalProperties === 'object') yield* factsOf(`${path}.*`, additionalProperties);
}

/** A driver hands its schema to the reader of its options. */
async function schemaOf(name) {
  const { default: driver } = await import(`../../backends/${name}/index.ts`);
  const parse = (schema) => {
    throw z.toJSONSchema(schema, { io: 'input', unrepresentable: 'any' });
  };
  try {
    driver({ parse });
  } catch (thrown) {
    if (thrown instanceof Error) throw thrown;
    return thrown;
  }
}

export async function configFacts() {
  const facts = [...factsOf('config', configJsonSchema())];
  for (const name of DRIVERS) facts.push(...factsOf(name, await schemaOf(name)));
  return [...new Set(facts)].sort();
}
