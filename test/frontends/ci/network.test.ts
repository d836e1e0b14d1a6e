import { expect, test } from 'vitest';
import { site } from '../../network/site.ts';
import { describeWith } from '../../support/needs.ts';
import { world } from '../../support/world.ts';
import { runJobs, steps } from './support.ts';

describeWith(['bubblewrap', 'curl'], "a job's network", () => {
  test('is its own list, and none for a job that lists nothing', async () => {
    const sites = [await site(), await site()];
    const [listed, other] = sites.map(({ port }) => `127.0.0.1:${port}`);
    const w = world();
    const jobs = {
      lists: { network: [listed], ...steps(`curl -fsS ${listed}`, `curl -fsS --noproxy '' ${other}`) },
      plain: steps(`curl -fsS ${listed}`),
    };
    const { job } = await runJobs(w, jobs, { allow: { hosts: [listed, other] } });
    expect(job('lists').steps.map(({ status }) => status)).toEqual(['passed', 'failed']);
    expect(job('lists').output).toContain(`add "${other}" to the job's network and to jobs.allow.hosts.`);
    expect(job('plain').why).toBe('step 1: exit code 7');
    expect(sites.map(({ requests }) => requests.length)).toEqual([1, 0]);
    expect(JSON.parse((await w.cordon(['audit', '--blocked', '--json'])).stdout).sandboxId).toBe(
      job('lists').sandboxId,
    );
  });
});
