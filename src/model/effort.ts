const LEVELS = ['none', 'minimal', 'low', 'medium', 'high', 'xhigh', 'max'];
const ABOUT_EFFORT =
  /reasoning.effort|output_config\.effort|effort parameter|reasoning is mandatory|thinking\.type\.disabled|only works in thinking mode|support thinking|unsupported value: '(none|minimal|low|medium|high|xhigh|max)'/i;

export const isAboutEffort = (complaint: string): boolean => ABOUT_EFFORT.test(complaint);

/**
 * `none` and `minimal` ask for as little thinking as the model allows. When one is refused, this is the next to try:
 * the least that the complaint lists, else `low`, and after that the model's own default.
 */
export function nextEffort(refused: string, complaint: string): string | undefined {
  const above = LEVELS.slice(LEVELS.indexOf(refused) + 1);
  const listed = /supported values are:(.*)/is.exec(complaint)?.[1];
  if (listed) return above.find((level) => new RegExp(`\\b${level}\\b`).test(listed));
  return above.includes('low') ? 'low' : undefined;
}

export const asksForLeast = (effort: string | undefined): boolean => effort === 'none' || effort === 'minimal';
