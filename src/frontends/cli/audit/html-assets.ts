export const STYLE = `
:root { color-scheme: light dark; --page: #f6f7f9; --panel: #fff; --text: #1b2129; --dim: #5c6675; --line: #dfe3e9;
  --rest: #a9b6c8; --bad: #b9271f; --warn: #8a5a00; --link: #1a57b8; --good: #1c7a43; --mono: 13px/1.5 ui-monospace, Menlo, Consolas, monospace }
@media (prefers-color-scheme: dark) { :root { --page: #12151a; --panel: #1a1f26; --text: #e3e7ed; --dim: #97a1b0;
  --line: #2d343e; --rest: #4d5b70; --bad: #ff8178; --warn: #e5b452; --link: #86b4ff; --good: #6fcf97 } }
* { box-sizing: border-box }
[hidden] { display: none !important }
body { max-width: 1120px; margin: 0 auto; padding: 32px 20px 64px; background: var(--page); color: var(--text);
  font: 14px/1.5 system-ui, sans-serif }
h1 { margin: 0; font-size: 24px }
h2 { margin: 28px 0 10px; font-size: 16px }
p { margin: 2px 0 }
code, pre, .path { font: var(--mono); overflow-wrap: anywhere }
pre { margin: 0; max-height: 14em; overflow: auto; white-space: pre-wrap }
time { white-space: nowrap; font-variant-numeric: tabular-nums }
.note { color: var(--dim); font-size: 13px; overflow-wrap: anywhere }
.why { display: block }
.bad { color: var(--bad) }
.warn { color: var(--warn) }
.panel { background: var(--panel); border: 1px solid var(--line); border-radius: 8px }
.empty { padding: 14px; color: var(--dim) }
.tag { display: inline-block; padding: 0 8px; border-radius: 10px; font-size: 12px; white-space: nowrap;
  background: color-mix(in srgb, currentColor 11%, transparent) }
.figures { display: grid; grid-template-columns: repeat(auto-fit, minmax(150px, 1fr)); gap: 12px; margin: 20px 0 10px }
.figures div { padding: 12px 16px }
.figures b { display: block; font-size: 26px; line-height: 1.2 }
#chain { margin-top: 16px; padding: 10px 16px }
.intact b { color: var(--good) }
.broken { border-color: var(--bad) }
.broken b { color: var(--bad) }
summary { width: fit-content; margin-top: 2px; color: var(--link); font-size: 13px; cursor: pointer }
dl { display: grid; grid-template-columns: 76px minmax(0, 1fr); gap: 2px 8px; margin: 6px 0 2px }
dt { color: var(--dim); font-size: 13px }
dd { grid-column: 2; margin: 0; padding-left: 2ch; text-indent: -2ch }
.chart { padding: 16px 16px 10px }
#bars { display: flex; gap: 2px; height: 120px; border-bottom: 1px solid var(--line) }
#bars button { display: flex; flex: 1; flex-direction: column; justify-content: flex-end; min-width: 0; padding: 0; border: 0;
  background: none }
#bars button:enabled { cursor: pointer }
#bars button:enabled:hover, #bars .chosen { background: var(--line) }
#bars i { width: 100%; min-height: 3px }
.rest { background: var(--rest) }
.stop { background: var(--bad) }
i { print-color-adjust: exact }
.axis { display: flex; justify-content: space-between; gap: 16px; margin-top: 6px; text-align: center }
.axis i { display: inline-block; width: 9px; height: 9px; margin-left: 6px }
#paths { max-height: 380px; overflow: auto }
table { width: 100%; border-collapse: collapse }
th { position: sticky; top: 0; background: var(--panel); color: var(--dim); font-size: 13px; font-weight: 500; text-align: left }
th, td { padding: 7px 14px }
td { border-top: 1px solid var(--line) }
td:first-child { min-width: 220px }
.number { text-align: right }
.path { padding: 0; border: 0; background: none; color: var(--link); text-align: left; cursor: pointer }
.path:hover { text-decoration: underline }
#filter { position: sticky; top: 0; z-index: 1; display: flex; flex-wrap: wrap; align-items: center; gap: 8px; padding: 8px 0;
  background: var(--page) }
#text { flex: 1 1 260px }
#text, #kind, #clear { height: 34px; padding: 0 10px; border: 1px solid var(--line); border-radius: 6px;
  background: var(--panel); color: inherit; font: inherit }
#entries { overflow: hidden }
.entry { display: grid; grid-template-columns: 140px minmax(0, 1fr) 150px; gap: 2px 16px; margin-top: -1px; padding: 9px 14px;
  border-top: 1px solid var(--line); content-visibility: auto; contain-intrinsic-size: auto 44px }
.entry.blocked { box-shadow: inset 3px 0 var(--bad) }
.result { text-align: right }
@media (max-width: 700px) {
  .entry { grid-template-columns: minmax(0, 1fr) }
  .result { order: -1; text-align: left }
  .entry br, #paths tr > :last-child { display: none }
  .entry time { margin-right: 8px }
  td:first-child { min-width: 0 }
  th, td { padding: 7px 10px }
  dl { display: block }
  dt { margin-top: 6px }
  .axis span:nth-child(2) { display: none }
}
@media print { #filter { display: none } #paths, pre { max-height: none } .entry { content-visibility: visible; break-inside: avoid } }
`;

export const SCRIPT = `
const byId = (id) => document.getElementById(id);
const rows = [...document.querySelectorAll('.entry')].map((element) => ({
  element,
  text: element.textContent.toLowerCase(),
  details: element.querySelector('details'),
  time: Number(element.dataset.time),
}));
let bar;

function update() {
  const words = byId('text').value.toLowerCase().split(/\\s+/);
  const kind = byId('kind').value;
  const { from = -Infinity, to = Infinity, label } = bar?.dataset ?? {};
  let shown = 0;
  for (const { element, text, details, time } of rows) {
    const matches = time >= from && time < to && element.classList.contains(kind) && words.every((word) => text.includes(word));
    if (element.hidden === matches) element.hidden = !matches;
    // A match must not stay folded away.
    if (matches && details) details.open = words.some((word) => word && details.textContent.toLowerCase().includes(word));
    shown += matches;
  }
  byId('count').textContent = shown.toLocaleString('en') + ' of ' + rows.length.toLocaleString('en');
  byId('none').hidden = shown > 0;
  byId('clear').hidden = !bar;
  byId('clear').textContent = label + ' ×';
}

function chooseBar(chosen) {
  bar?.classList.remove('chosen');
  bar = chosen === bar ? undefined : chosen;
  bar?.classList.add('chosen');
}

document.addEventListener('click', ({ target }) => {
  const button = target.closest('button');
  if (!button) return;
  chooseBar(button.dataset.from ? button : undefined);
  if (button.matches('.path')) {
    byId('text').value = button.textContent;
    byId('kind').value = 'blocked';
  }
  update();
  byId('log').scrollIntoView();
});
byId('filter').addEventListener('input', update);
byId('filter').hidden = false;
update();
`;
