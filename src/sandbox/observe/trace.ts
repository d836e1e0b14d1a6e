import { randomBytes } from 'node:crypto';
import { CordonError } from '../../base/errors.ts';
import { quote } from '../../base/text/quote.ts';
import type { PolicyShell } from '../policy-shell.ts';
import type { Denial } from './denials.ts';

// `?` lets a call be absent on this architecture.
const CALLS = 'open creat mkdir rmdir unlink rename link symlink chmod chown lchown truncate mknod'
  .split(' ')
  .map((call) => `?${call}`)
  .concat('openat,?openat2,mkdirat,unlinkat,?renameat,renameat2,linkat,symlinkat,fchmodat,fchownat,mknodat,utimensat');

// -D leaves the command its own process and status. -xx spells every byte, so no name can pass for syntax.
const STRACE = `strace -D -f -qq -Z -y -xx --seccomp-bpf -e signal=none -e trace=${quote(CALLS.join(','))}`;

const FAILED_CALL = /^\d+ +(\w+)\((.*)\) += -1 (\w+)/;
const PATH_ARGUMENT = /(?:<((?:\\x..)*)>, )?"((?:\\x..)*)"/g;

const decode = (escaped: string): string => Buffer.from(escaped.replaceAll('\\x', ''), 'hex').toString();

function denialsInTrace(trace: string): Denial[] {
  return [...new Set(trace.split('\n'))].flatMap((line) => {
    const [, call = '', args = '', error] = FAILED_CALL.exec(line) ?? [];
    const paths = [...args.matchAll(PATH_ARGUMENT)].map(([, folder, name = '']) => {
      const path = decode(name);
      return folder && !path.startsWith('/') ? `${decode(folder)}/${path}` : path;
    });
    const access = call.startsWith('open') && !/O_(?:WRONLY|RDWR|CREAT|TRUNC)/.test(args) ? 'read' : 'write';
    const cause = error === 'EROFS' || error === 'EBUSY' ? 'read_only' : 'permission';
    // The first argument of these is not changed.
    return (/^(?:sym)?link/.test(call) ? paths.slice(1) : paths).map((path): Denial => ({ path, access, cause }));
  });
}

export async function requireTracer(policyShell: PolicyShell): Promise<void> {
  const { code, stderr } = await policyShell.shell.script(`${STRACE} -o /dev/null true`);
  if (code === 0 && !stderr) return;
  throw new CordonError(
    'UNSUPPORTED',
    `\`audit.trace\` needs strace 5.3 or later on the target, and it does not work there: ${stderr}\n` +
      'Install it there, or turn `audit.trace` off.',
  );
}

/** Watches one command's failed system calls. */
export function startTrace(policyShell: PolicyShell): { launcher: string; collect(): Promise<Denial[]> } {
  const file = quote(`${policyShell.paths.temp}/.cordon-trace-${randomBytes(6).toString('hex')}`);
  return {
    launcher: `${STRACE} -o ${file}`,
    async collect() {
      const refused = `grep -E ' = -1 E(ROFS|BUSY|ACCES|PERM) ' ${file} | sed 's/^[0-9]*/0/' | sort -u | head -n 1000`;
      return denialsInTrace((await policyShell.shell.script(`${refused}; rm -f ${file}`)).stdout.toString());
    },
  };
}
