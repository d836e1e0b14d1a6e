import { EXIT } from '../../../base/exit-codes.ts';
import { visibleLines } from '../../../base/text/format.ts';
import type { CheckResult } from '../../../doctor/conformance/suite.ts';
import type { RuntimeOptions } from '../../../runtime/index.ts';
import { paint } from '../../shared/format/paint.ts';
import type { CommonFlags, DefineCommand } from '../command.ts';
import { interruptSignal, runtimeOptionsOf } from '../flags.ts';
import { printJson, write } from '../output.ts';

const COLOURS = {
  ok: 'green',
  passed: 'green',
  warning: 'yellow',
  skipped: 'yellow',
  error: 'red',
  failed: 'red',
} as const;
const INDENT = ' '.repeat(18);

function row(result: keyof typeof COLOURS, about: string, ...texts: (string | undefined)[]): string {
  const text = visibleLines(texts.filter(Boolean).join('\n')).replaceAll('\n', `\n${INDENT}`);
  return `${paint(COLOURS[result], result.padEnd(9))}${about.padEnd(9)}${text}\n`;
}

async function examine(options: RuntimeOptions, json: boolean): Promise<boolean> {
  const findings = await (await import('../../../doctor/diagnosis.ts')).diagnose(options);
  const ok = findings.every(({ level }) => level !== 'error');
  if (json) await printJson({ ok, findings });
  else await write(findings.map(({ level, about, text, fix }) => row(level, about, text, fix)).join(''));
  return ok;
}

async function conform(options: RuntimeOptions, json: boolean): Promise<boolean> {
  const { runConformance } = await import('../../../doctor/conformance/run.ts');
  const onCheck = ({ result, id, title, detail }: CheckResult): void =>
    void (json || write(row(result, id, title, detail)));
  // The checks open many sandboxes, which would each say the same.
  const said = new Set<string>();
  const onNotice = (text: string): void => void (said.has(text) || (said.add(text) && options.onNotice?.(text)));
  const report = await runConformance({ ...options, onCheck, onNotice });
  if (json) await printJson(report);
  else await write(`\n${report.passed} passed, ${report.failed} failed, ${report.skipped} skipped\n`);
  return report.failed === 0;
}

const define: DefineCommand = (command) =>
  command.option('--conformance', 'run the conformance suite on the backend, in a scratch folder').action(async () => {
    const flags = command.optsWithGlobals<CommonFlags & { conformance?: boolean }>();
    const signal = interruptSignal();
    const ok = await (flags.conformance ? conform : examine)(
      { ...runtimeOptionsOf(flags), signal },
      flags.json ?? false,
    );
    process.exitCode = signal.aborted ? EXIT.interrupted : ok ? 0 : 1;
  });

export default define;
