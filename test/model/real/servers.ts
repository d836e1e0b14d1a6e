// Real Ollama and real llama.cpp, on loopback ports of their own, with one thread and a temporary home.
//
// The model was never trained to call tools. So its chat template has a place for them, and before the conversation it
// shows the model some example turns to copy. The model writes each reply, and the server parses it. The servers
// get the whole request, but the template shows only the tools' names and the first words of the system prompt. The
// rest is slow to read, and its temporary paths would change the model's replies from run to run.
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { execa } from 'execa';
import { inject, vi } from 'vitest';

export const MODEL = 'smol';
/** Ollama's default on a machine with no large GPU. llama.cpp is given the same. */
export const CONTEXT = 4096;
const MAX_REPLY_TOKENS = 48;

const turn = (role, text) => `<|im_start|>${role}\n${text}<|im_end|>\n`;
const toolCall = (name, args) => `<tool_call>{"name": "${name}", "arguments": ${args}}</tool_call>`;
const EXAMPLES = [
  ['notes.txt', 'apple'],
  ['water.txt', 'river'],
  ['garden.txt', 'stone'],
]
  .flatMap(([path, word]) => [
    turn('user', `Read ${path}`),
    turn('assistant', toolCall('read_file', `{"path": "${path}"}`)),
    turn('tool', `{"content":"1|${word}","total_lines":1,"file_size":6,"truncated":false,"is_binary":false}`),
    turn('assistant', `It says ${word}.`),
    turn('user', `Echo ${word}`),
    turn('assistant', `terminal(command="echo ${word}")`),
  ])
  .join('');

const GO_TEMPLATE = [
  turn('system', '{{ printf "%.20s" .System }}{{ range .Tools }}\n{{ .Function.Name }}{{ end }}'),
  EXAMPLES,
  '{{ range .Messages }}{{ if ne .Role "system" }}',
  turn(
    '{{ .Role }}',
    `{{ .Content }}{{ if .ToolCalls }}{{ range .ToolCalls }}${toolCall('{{ .Function.Name }}', '{{ .Function.Arguments }}')}{{ end }}{{ end }}`,
  ),
  '{{ end }}{{ end }}<|im_start|>assistant\n',
].join('');

const JINJA_TEMPLATE = [
  turn(
    'system',
    "{% if messages[0].role == 'system' %}{{ messages[0].content[:20] }}{% endif %}{% for tool in tools or [] %}\n{{ tool.function.name }}{% endfor %}",
  ),
  EXAMPLES,
  "{% for message in messages %}{% if message.role != 'system' %}",
  turn(
    '{{ message.role }}',
    `{{ message.content or '' }}{% for call in message.tool_calls or [] %}${toolCall('{{ call.function.name }}', '{{ call.function.arguments | tojson }}')}{% endfor %}`,
  ),
  '{% endif %}{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}',
].join('');

async function freePort() {
  const server = createServer();
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const { port } = server.address();
  await once(server.close(), 'close');
  return port;
}

function run(program, args, env = {}) {
  const { HOME, PATH } = process.env;
  const options = { env: { HOME, PATH, OMP_NUM_THREADS: '1', ...env }, extendEnv: false, stdin: 'ignore' };
  return execa(inject('installed')[program], args, options);
}

async function serving(child, origin) {
  const ended = child.catch((error) => error);
  const stop = async () => {
    child.kill();
    await ended;
  };
  const answers = () =>
    fetch(`${origin}/v1/models`).then(
      ({ ok }) => ok,
      () => false,
    );
  try {
    await vi.waitUntil(async () => child.exitCode !== null || answers(), { timeout: 120_000, interval: 250 });
    if (child.exitCode !== null) throw await ended;
  } catch (error) {
    await stop();
    throw error;
  }
  return { origin, stop };
}

export async function startOllama() {
  const host = `127.0.0.1:${await freePort()}`;
  const env = { OLLAMA_HOST: host, OLLAMA_NO_CLOUD: '1', OLLAMA_CONTEXT_LENGTH: `${CONTEXT}` };
  const server = await serving(run('ollama', ['serve'], env), `http://${host}`);
  const file = join(process.env.HOME, 'Modelfile');
  const parameters = ['num_thread 1', 'temperature 0', `num_predict ${MAX_REPLY_TOKENS}`, 'stop <|im_end|>'];
  const lines = [`FROM ${inject('installed').weights}`, `TEMPLATE """${GO_TEMPLATE}"""`];
  writeFileSync(file, [...lines, ...parameters.map((each) => `PARAMETER ${each}`)].join('\n'));
  try {
    await run('ollama', ['create', MODEL, '--quantize', 'q8_0', '-f', file], env);
    const { stdout } = await run('ollama', ['show', '--modelfile', MODEL], env);
    return { ...server, gguf: /^FROM (.*)/m.exec(stdout)[1] };
  } catch (error) {
    await server.stop();
    throw error;
  }
}

export async function startLlamaCpp() {
  // Ollama converts the weights to the format that llama.cpp reads.
  const { gguf, stop } = await startOllama();
  await stop();
  const port = await freePort();
  const template = join(process.env.HOME, 'template.jinja');
  writeFileSync(template, JINJA_TEMPLATE);
  const limits = `--threads 1 --parallel 1 --temp 0 --ctx-size ${CONTEXT} --predict ${MAX_REPLY_TOKENS}`.split(' ');
  const model = ['--model', gguf, '--alias', MODEL, '--jinja', '--chat-template-file', template];
  const child = run('llama-server', [...model, ...limits, '--host', '127.0.0.1', '--port', `${port}`]);
  return serving(child, `http://127.0.0.1:${port}`);
}
