import { expect, test } from 'vitest';
import { readJobFile } from '../../../src/frontends/ci/file.ts';
import { planJobs } from '../../../src/frontends/ci/plan.ts';
import { world } from '../../support/world.ts';
import { jobFile, steps } from './support.ts';

const plan = (jobs, only = []) => planJobs(readJobFile(jobFile(world({ git: false }), jobs)), only);
const names = (jobs) => jobs.map(({ name }) => name);
const ok = steps('true');

const MATRIX = `
jobs:
  test:
    matrix:
      python: [3.9, 3.10]
      with-c: [true, "$(id)"]
    image: python:\${MATRIX_PYTHON}-slim
    env: { V: v$MATRIX_PYTHON, P: $PATH, N: 010 }
    artifacts: out-$MATRIX_PYTHON.txt
    steps:
      - run: echo $MATRIX_WITH_C
      - agent: Fix it for $MATRIX_PYTHON
      - run: true
`;

test('a matrix gives every combination, with values as typed, and none in the text of a script', () => {
  const jobs = plan(MATRIX);
  expect(jobs.map(({ name, matrix }) => [name, ...Object.values(matrix)])).toEqual([
    ['test-1', '3.9', 'true'],
    ['test-2', '3.9', '$(id)'],
    ['test-3', '3.10', 'true'],
    ['test-4', '3.10', '$(id)'],
  ]);
  expect(jobs[3]).toMatchObject({
    image: 'python:3.10-slim',
    env: { MATRIX_PYTHON: '3.10', MATRIX_WITH_C: '$(id)', V: 'v3.10', P: '$PATH', N: '010', CORDON_JOB_NAME: 'test-4' },
    artifacts: ['out-3.10.txt'],
    steps: [{ text: 'echo $MATRIX_WITH_C' }, { text: 'Fix it for 3.10' }, { text: 'true' }],
  });
});

test('a file saved on Windows plans the same jobs', () => {
  expect(plan(`\ufeff${MATRIX.replaceAll('\n', '\r\n')}`)).toEqual(plan(MATRIX));
});

test('jobs come after their needs, and --only brings those in', () => {
  const jobs = {
    ship: { ...ok, needs: ['test'] },
    lint: ok,
    test: { ...ok, needs: 'build', matrix: { n: [1, 2] } },
    build: ok,
  };
  expect(names(plan(jobs))).toEqual(['build', 'test-1', 'test-2', 'ship', 'lint']);
  expect(names(plan(jobs, ['ship']))).toEqual(['build', 'test-1', 'test-2', 'ship']);
  expect(names(plan(jobs, ['test-2', 'lint']))).toEqual(['build', 'test-2', 'lint']);
  expect(() => plan(jobs, ['lnit'])).toThrow('there is no job "lnit". Did you mean "lint"?');
});

const run = 'steps: [{ run: x }]';
const hundred = JSON.stringify([...Array(100).keys()]);

test.each([
  [`a: { ${run} }\n  b:\n    stepz: []`, /:4: unknown key "stepz" in jobs.b. Did you mean "steps"/],
  ['a:\n    steps: []', /:3: jobs.a.steps: must not be empty/],
  ['a:\n    steps:\n      - run: x\n      - { run: x, agent: y }', /:5: .*either run or agent/],
  ['a:\n    steps:\n      - name: x', /:4: .*either run or agent/],
  ['a:\n    steps:\n      - run:', /:4: .*either run or agent/],
  ['a:\n    steps:\n      - npm test', /:4: .*expected a step such as/],
  ['a:\n    steps:\n      - run: echo a: b', /:4: .*in quotes/],
  ['a: { steps: [{ run: x, token_budget: 5 }] }', /token_budget is for an agent step/],
  [`a:\n    ${run}\n    timeout: soon`, /:4: jobs.a.timeout: expected seconds/],
  [`a:\n    ${run}\n    needs: [biuld]\n  build: { ${run} }`, /:4: a needs "biuld".* Did you mean "build"/],
  [`a: { ${run}, needs: a }`, /cycle: a -> a\./],
  [
    `z: { ${run}, needs: a }\n  a: { ${run}, needs: b }\n  b: { ${run}, needs: a }`,
    /:4: needs has a cycle: a -> b -> a\./,
  ],
  [`../up: { ${run} }`, /:2: .*expected a name/],
  [`"::error::x": { ${run} }`, /:2: .*expected a name/],
  [`a.log: { ${run} }`, /not ending in .log/],
  [`a: { ${run}, matrix: { n: [1] } }\n  A-1: { ${run} }`, /:3: A-1 and a would share the folder/],
  [`a: { ${run}, matrix: { n: [] } }`, /must not be empty/],
  [`a: { ${run}, matrix: { a-b: [1], a_b: [1] } }`, /two keys make the same variable/],
  [`a: { ${run}, matrix: { a: ${hundred}, b: ${hundred}, c: ${hundred}, d: ${hundred} } }`, /more than 1000 jobs/],
  [`a: { ${run}, matrix: { node: [1] }, image: "n:$MATRIX_NOED" }`, /no MATRIX_NOED. Did you mean "MATRIX_NODE"/],
  [`a:\n    ${run}\n    artifacts:\n      - ok\n      - a/../../b`, /:6: an artifact must be a path in the workspace/],
  [`a: { ${run}, artifacts: /etc/passwd }`, /must be a path in the workspace/],
  [`a: { ${run}, matrix: { p: [..] }, artifacts: $MATRIX_P/x }`, /must be a path in the workspace/],
  [`a: { ${run}, env: { "A B": x } }`, /expected a variable's name/],
  [`a: { ${run}, network: ["https://example.com/x"] }`, /expected a host such as/],
  ['{}', /there are no jobs/],
])('a mistake is named: %s', (jobs, message) => {
  expect(() => plan(`jobs:\n  ${jobs}\n`)).toThrow(message);
});
