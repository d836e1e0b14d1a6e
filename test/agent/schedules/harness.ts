import { planSchedule } from '../../../src/agent/schedules/plan.ts';

export const planIn = (schedule, prompt = 'Do it.', { now = Date.now(), zone = 'UTC', ...wish } = {}) =>
  planSchedule(
    { schedule, prompt, ...wish },
    { zone, workspace: '/project', backend: null, model: null },
    { now, redact: (text) => text, chats: ['telegram:1'] },
  );
