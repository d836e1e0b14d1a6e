import type { DefineCommand } from '../command.ts';

const define: DefineCommand = (command) =>
  command
    .option('--provider <name>', 'a model provider, such as openai, anthropic or ollama')
    .option('--base-url <url>', "the model server's address, with or without /v1")
    .option('--key-env <name>', 'the environment variable that holds the API key')
    .option('--model <name>', 'the main model')
    .action(async () => (await import('../setup/setup.ts')).setUp(command.optsWithGlobals()));

export default define;
