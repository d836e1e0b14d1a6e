import OpenAI from 'openai';
import type { Attempt } from '../attempt.ts';

export const clientFor = (link: Attempt): OpenAI => new OpenAI(link.client);

export async function listModels(link: Attempt): Promise<string[]> {
  // Not `models.list`, which reads the bare array that some servers send as no models at all.
  const body = await clientFor(link).get<OpenAI.Model[] | { data?: OpenAI.Model[] | null }>('/models');
  return (Array.isArray(body) ? body : (body.data ?? [])).map((model) => model.id);
}
