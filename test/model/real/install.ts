// Downloads the servers and the model once. It runs before the tests clear the environment, which may name a proxy.
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { execa } from 'execa';

/** Each has a folder of its own: beside llama.cpp, Ollama loads the wrong ggml library and crashes. */
const PACKAGES = { ollama: 'ollama=0.24.0=cpu*', 'llama-server': 'llama.cpp=9222=cpu*', hf: 'huggingface_hub' };
const MODEL = 'HuggingFaceTB/SmolLM2-135M-Instruct';
const FILES = ['config.json', 'tokenizer.json', 'tokenizer_config.json', 'model.safetensors'];

export default async function install({ provide }) {
  const cache = process.env.CORDON_TEST_MODELS ?? fileURLToPath(new URL('.cache', import.meta.url));
  const run = execa({ stdio: ['ignore', 'inherit', 'inherit'] });

  async function program(name) {
    const prefix = join(cache, name);
    const path = join(prefix, 'bin', name);
    if (existsSync(path)) return path;
    await run`micromamba create -y -q -p ${prefix} --override-channels -c conda-forge ${PACKAGES[name]}`.catch(
      (error) => {
        throw error.code === 'ENOENT'
          ? new Error('These tests install their servers with micromamba. Put it on PATH.')
          : error;
      },
    );
    return path;
  }

  const weights = join(cache, 'weights');
  if (!FILES.every((name) => existsSync(join(weights, name)))) {
    const env = { HF_HOME: join(cache, 'hub'), HF_HUB_DISABLE_IMPLICIT_TOKEN: '1', HF_HUB_DISABLE_TELEMETRY: '1' };
    await run({ env })`${await program('hf')} download ${MODEL} ${FILES} --local-dir ${weights}`;
  }
  provide('installed', { weights, ollama: await program('ollama'), 'llama-server': await program('llama-server') });
}
