import { runCli } from './program.ts';

await runCli((name) => import(`./commands/${name}.ts`));
