const SECOND = 1000;
const MILLISECONDS: Record<string, number> = {
  ms: 1,
  s: SECOND,
  m: 60 * SECOND,
  h: 3600 * SECOND,
  d: 86_400 * SECOND,
  w: 7 * 86_400 * SECOND,
};

const BARE_NUMBER = /^\d+(\.\d+)?$/;
const DURATION_PART =
  /(\d+(?:\.\d+)?) ?(ms|s(?:ec(?:ond)?s?)?|m(?:in(?:ute)?s?)?|h(?:ours?|rs?)?|d(?:ays?)?|w(?:eeks?)?) ?/gy;
const SIZE = /^(\d+(?:\.\d+)?) ?(?:([kmgt])i?)?b?$/;

/** Milliseconds from `30s`, `5m`, `1h30m`, `90d` or bare seconds. Undefined when it is none of these. */
export function parseDuration(written: string | number): number | undefined {
  const text = String(written).trim().toLowerCase();
  if (BARE_NUMBER.test(text)) return whole(Number(text) * SECOND);
  let total = 0;
  let consumed = 0;
  for (const [part, amount, unit = ''] of text.matchAll(DURATION_PART)) {
    total += Number(amount) * (MILLISECONDS[unit] ?? MILLISECONDS[unit.charAt(0)] ?? Number.NaN);
    consumed += part.length;
  }
  return text && consumed === text.length ? whole(total) : undefined;
}

/** Bytes from `512m`, `4g`, `4GB`, `4Gi` (all powers of 1024) or bare bytes. Undefined when it is none of these. */
export function parseSize(written: string | number): number | undefined {
  const [, amount, unit] = SIZE.exec(String(written).trim().toLowerCase()) ?? [];
  return whole(Number(amount) * 1024 ** (unit ? 'kmgt'.indexOf(unit) + 1 : 0));
}

function whole(amount: number): number | undefined {
  const rounded = Math.round(amount);
  return Number.isSafeInteger(rounded) ? rounded : undefined;
}
