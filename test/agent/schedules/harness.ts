import { planOf } from '../../../src/agent/schedules/plan.ts';

export const planIn = (schedule, prompt = 'Do it.', { now = Date.now(), zone = 'UTC', ...wish } = {}) =>
  planOf(
    { schedule, prompt, ...wish },
    { zone, workspace: '/project', backend: null, model: null },
    { now, redact: (text) => text, chats: ['telegram:1'] },
  );
