import { parseDuration } from '../../../base/quantities.ts';
import { flagValue } from '../flags.ts';

export const timeLimit = flagValue((text) => parseDuration(text) || undefined, 'a time such as 30 or 5m');
