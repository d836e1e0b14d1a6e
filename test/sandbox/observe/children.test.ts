import { expect, test } from 'vitest';
import { describeWith } from '../../support/needs.ts';
import { auditOf, CONFINED, sandboxIn } from '../../support/sandbox.ts';
import { world } from '../../support/world.ts';

describeWith(['bubblewrap'], 'the programs that a script starts', () => {
  test('one that gives up on a hidden file is recorded with that path, once', async () => {
    const script = `exec 2>/dev/null
      sed -i s/a/b/ ~/.ssh/id_dummy; cp .env ~/.aws; cat ~/.netrc
      cat .env; ls ~/.ssh; cat ~/.ssh/known_hosts; true`;
    const files = { '~/.ssh/id_dummy': 'a', '~/.ssh/known_hosts': '', '~/.aws/config': '', '~/.netrc': 'a' };
    const here = world({ config: CONFINED, files: { ...files, '.env': 'A=1', 'run.sh': script } });
    const result = await (await sandboxIn(here)).exec('sh run.sh');
    const { stopped } = (await auditOf(here)).find(({ id }) => id === result.auditId);
    expect(stopped.map(({ access, subject }) => `${access} ${subject.replace(here.home, '~')}`).sort()).toEqual([
      'read ~/.netrc',
      'write ~/.aws/.env',
      'write ~/.ssh/id_dummy',
    ]);
  });
});
