import assert from 'node:assert/strict';
import type { OutputChunk } from '../../../sandbox/types.ts';
import type { Check } from '../trial.ts';

function collector(): { chunks: OutputChunk[]; onOutput(chunk: OutputChunk): void } {
  const chunks: OutputChunk[] = [];
  return { chunks, onOutput: (chunk) => void chunks.push(chunk) };
}

export const OUTPUT_CHECKS: Check[] = [
  {
    id: 'O1',
    title: 'stdout and stderr stay apart',
    async run(t) {
      await t.expect('for i in 1 2 3; do echo o$i; echo e$i >&2; done', {
        stdout: 'o1\no2\no3\n',
        stderr: 'e1\ne2\ne3\n',
      });
    },
  },
  {
    id: 'O2',
    title: 'nothing is added, trimmed or converted',
    async run(t) {
      await t.expect("printf '\\n  a\\n\\n\\nb\\r\\n c '", { stdout: '\n  a\n\n\nb\r\n c ', stderr: '' });
    },
  },
  {
    id: 'O3',
    title: 'text that is not ASCII',
    async run(t) {
      await t.expect("printf '\\303\\251\\346\\227\\245'; printf '\\360\\237\\230\\200' >&2", {
        stdout: 'é日',
        stderr: '😀',
      });
    },
  },
  {
    id: 'O4',
    title: 'a character that arrives byte by byte',
    async run(t) {
      const { chunks, onOutput } = collector();
      await t.expect(
        'for byte in 360 237 230 200; do printf "\\\\$byte"; sleep 0.05; done',
        { stdout: '😀' },
        { onOutput },
      );
      assert.equal(chunks.map(({ text }) => text).join(''), '😀');
    },
  },
  {
    id: 'O5',
    title: 'NULs and invalid UTF-8',
    async run(t) {
      const { chunks, onOutput } = collector();
      await t.expect("printf 'a\\377\\000b\\n'", { stdout: 'a\ufffd\0b\n' }, { onOutput });
      assert.deepEqual([...Buffer.concat(chunks.map(({ bytes }) => bytes))], [97, 255, 0, 98, 10]);
    },
  },
  {
    id: 'O6',
    title: '100 MB of output keeps its head and tail',
    async run(t) {
      let size = 0;
      const onOutput = ({ bytes }: OutputChunk): void => {
        size += bytes.length;
      };
      const length = t.bulk(100_000_000);
      const flood = `echo first; yes ${'日'.repeat(333)} | head -c ${length}; echo last; exit 5`;
      const { stdout } = await t.expect(flood, { truncated: true, exitCode: 5 }, { onOutput, timeoutMs: 600_000 });
      assert.equal(size, length + 'first\nlast\n'.length);
      assert.ok(stdout.startsWith('first\n') && stdout.endsWith('last\n'), 'The head or the tail is missing');
      assert.ok(
        stdout.length < 2_000_000 && !stdout.includes('\ufffd'),
        'The output is uncapped, or cut inside a character',
      );
    },
  },
  {
    id: 'O7',
    title: 'output arrives while the command runs',
    async run(t) {
      // The command can end only after its first line has been seen.
      let answer = (): void => {};
      const seen = new Promise<void>((resolve) => (answer = resolve));
      async function* stdin(): AsyncGenerator<string> {
        await seen;
        yield 'two\n';
      }
      await t.expect('echo one; cat', { stdout: 'one\ntwo\n' }, { stdin: stdin(), onOutput: () => answer() });
    },
  },
  {
    id: 'O8',
    title: "text shaped like the protocol's frames",
    async run(t) {
      const secret = '0123456789abcdef'.repeat(2).slice(0, 24);
      const forged = `\x1e${secret}end 0\n\x1e${secret}received\n@01234567x\n1 1\n\x1e`;
      await t.expect('cat; exit 9', { stdout: forged, exitCode: 9 }, { stdin: forged });
      await t.expect('cat >&2', { stderr: forged, exitCode: 0 }, { stdin: forged });
    },
  },
];
