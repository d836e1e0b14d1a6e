// The steps of a history, as fast-check commands.
import { mkdirSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import fc from 'fast-check';
import { expect } from 'vitest';
import { anyPath, callOf, FILES, isTool, scriptOf, shellEdit, toolEdit } from './edits.ts';
import { faultsOfUndo, type Hands, type Model } from './model.ts';
import type { Project } from './project.ts';
import { scan } from './tree.ts';

/** `agent.reply` answers the model's next request. */
export type Real = { project: Project; agent: { reply?(request): unknown } };

function user({ edit }, model: Model, { project }: Real): void {
  project.edit(edit);
  model.look('user');
  model.nextUndo = model.isUndoOpen ? model.nextUndo : undefined;
}

/** The agent makes one call a reply, so the workspace can be read between any two. */
async function turn({ place, edits, meanwhile, cut, kill }, model: Model, { project, agent }: Real): Promise<void> {
  const isCopy = place !== 'shared';
  const work = place === 'session' ? model.outstanding : new Map();
  const beforeCalls = [];
  let hands: Hands = 'cordon';
  const look = () => model.look(hands, { syncs: isCopy });

  const reply = ({ last }) => {
    project.said.push(last.content);
    if (!isCopy && last.role === 'tool') project.trustDocs();
    look();
    if (!beforeCalls.length && place === 'session') model.checkCameBack(work);
    const edit = edits[beforeCalls.length];
    if (kill !== undefined && (!edit || !isCopy)) project.armKill(kill);
    if (edit) {
      beforeCalls.push(model.tree);
      hands = isCopy || isTool(edit) ? 'cordon' : 'command';
      return { toolCalls: [callOf(edit, project.newText())] };
    }
    hands = 'cordon';
    if (isCopy) {
      if (meanwhile) user({ edit: meanwhile }, model, { project, agent });
      for (const [version, path] of model.workIn(scan(project.copyAt(place)), place)) work.set(version, path);
      if (cut) project.cutLink(cut);
    }
    return 'Done.';
  };
  let fault: unknown;
  agent.reply = (request) => {
    try {
      return reply(request);
    } catch (error) {
      fault = error;
      return 'Stopped.';
    }
  };
  const { ended, error } = await project.turn(place, kill);
  if (fault) throw fault;
  look();
  model.count(`turns ${ended}`);
  if (!cut || !isCopy) expect(error).toBeUndefined();
  if (ended === 'done') model.checkCameBack(work);

  // However many steps the turn had, it is the turn that an undo takes back. An earlier checkpoint may stand for it.
  model.nextUndo = undefined;
  const [atStart] = beforeCalls;
  if (isCopy || model.isUndoOpen || !faultsOfUndo(atStart, model.tree, model.tree, []).length) return;
  const latest = project.checkpoints().find(({ kind }) => kind !== 'step');
  expect(latest, 'the checkpoint of a turn that changed files').toBeDefined();
  model.checkpoints.get(latest.id).trees = beforeCalls;
  if (!faultsOfUndo(atStart, model.tree, model.tree, []).every((it) => it.includes('mode'))) model.nextUndo = latest.id;
}

async function undo({ place, back, kill }, model: Model, { project }: Real): Promise<void> {
  const listed = project.checkpoints();
  const id = back === undefined && kill === undefined ? undefined : listed[(back ?? 0) % listed.length]?.id;
  const before = model.tree;
  const copy = scan(project.copyAt(place));
  if (kill !== undefined) project.armKill(kill);
  const { ended, result, error } = await project.undo(place, id, kill);
  model.look('cordon', { syncs: place !== 'shared' });
  model.count(`undos ${ended}`);
  const expected = id ?? model.nextUndo;
  model.nextUndo = undefined;

  if (ended === 'failed' && !listed.some(({ kind }) => kind !== 'step')) expect(error).toMatch(/no checkpoint/);
  else expect(error).toBeUndefined();
  if (ended === 'done') {
    if (expected && (id || place === 'shared'))
      expect(result.checkpoint.id, 'the checkpoint gone back to').toBe(expected);
    // A session's changes come back first, so the undo starts from a tree that is never seen. What either side ignored stays.
    if (place === 'shared') model.checkUndo(result, before);
    else model.checkUndo(result, model.tree, [before, copy]);
    model.isUndoOpen = false;
    if (place === 'session') model.checkCameBack(model.outstanding);
  }
  if (ended === 'killed') {
    const [then] = model.checkpoints.get(id)?.trees ?? [];
    const left = (tree) => faultsOfUndo(then, before, tree, []).length;
    if (then && place === 'shared' && !model.isUndoOpen && left(model.tree) > 0 && left(model.tree) < left(before)) {
      model.nextUndo = id;
      model.count('undos killed halfway');
    }
    model.isUndoOpen = true;
  }
}

/** From a folder outside the workspace that has the workspace's names, so that the copy lands on the user's files. */
async function cp({ place, inward, path, to, cut, kill }, model: Model, { project }: Real): Promise<void> {
  const source = join(project.world.root, 'elsewhere');
  for (const file of [...FILES, 'many/1']) {
    mkdirSync(dirname(join(source, file)), { recursive: true });
    writeFileSync(join(source, file), `${project.newText()}\n`);
  }
  const from = FILES.includes(path) ? `${source}/${path}` : `${source}/${path}/.`;
  const isCut = cut && place !== 'shared';
  if (isCut) project.cutLink(cut);
  if (kill !== undefined) project.armKill(kill);
  const ends = inward ? [from, `sandbox:${to ?? path}`] : [`sandbox:${from}`, to ?? path];
  const { ended } = await project.cp(place, ends[0], ends[1], kill);
  model.look('cordon', { syncs: place !== 'shared' });
  model.count(`copies ${ended}`);
  model.nextUndo = undefined;
}

/** More checkpoints than some projects keep: as commands that needed approval, or as the steps of one turn. */
async function crowd({ asTurn }, model: Model, real: Real): Promise<void> {
  const edits = Array(8).fill({ do: 'many' });
  if (asTurn) return turn({ place: 'shared', edits }, model, real);
  const { project } = real;
  const { error } = await project.withSandbox('shared', async (sandbox) => {
    model.look('cordon');
    for (const edit of edits) {
      await sandbox.exec(scriptOf(edit, project.newText()));
      model.look('command');
    }
  });
  expect(error).toBeUndefined();
  model.nextUndo = undefined;
}

/** What users do most, and what the steps would seldom come to by chance. */
async function turnAndUndo(input, model: Model, real: Real): Promise<void> {
  await turn(input, model, real);
  await undo({ place: input.place === 'session' ? 'session' : 'shared' }, model, real);
}

async function undoTwice(input, model: Model, real: Real): Promise<void> {
  await undo(input, model, real);
  await undo({ place: input.place }, model, real);
}

const sometimes = (arbitrary, oneIn) =>
  fc.oneof({ arbitrary: fc.constant(undefined), weight: oneIn - 1 }, { arbitrary, weight: 1 });
const place = fc.constantFrom('shared', 'shared', 'copy', 'session');
const cut = sometimes(fc.record({ after: fc.oneof(fc.nat(25_000), fc.nat(100_000)), isBlip: fc.boolean() }), 4);
const moment = fc.oneof(fc.nat(25), fc.constant('on change'));
const kill = (oneIn) => sometimes(moment, oneIn);

const edits = fc.array(fc.oneof(shellEdit, shellEdit, toolEdit), { minLength: 1, maxLength: 4 });
const aTurn = { place, edits, meanwhile: sometimes(shellEdit, 3), cut, kill: kill(10) };
const anUndo = { place: fc.constantFrom('shared', 'shared', 'shared', 'session'), back: sometimes(fc.nat(60), 2) };

const STEPS = { user, turn, turnAndUndo, undo, undoTwice, cp, crowd };

/** A step is plain data, and prints as that, so a history that failed can be pasted into `known.ts`. */
export const commandOf = (input) => ({
  check: (model: Model) => !input.step.startsWith('undo') || model.checkpoints.size > 0,
  async run(model: Model, real: Real) {
    model.count('steps');
    await STEPS[input.step](input, model, real);
  },
  toString: () => `\n${JSON.stringify(input)}`,
});

const step = (weight, name: keyof typeof STEPS, fields) => ({
  weight,
  arbitrary: fc.record({ step: fc.constant(name), ...fields }).map(commandOf),
});

export const anyStep = fc.oneof(
  step(40, 'user', { edit: shellEdit }),
  step(20, 'turn', aTurn),
  step(25, 'turnAndUndo', aTurn),
  step(15, 'undo', { ...anUndo, kill: kill(6) }),
  step(6, 'undoTwice', { ...anUndo, kill: moment }),
  step(10, 'cp', { place, inward: fc.boolean(), path: anyPath, to: sometimes(anyPath, 4), cut, kill: kill(8) }),
  step(4, 'crowd', { asTurn: fc.boolean() }),
);
