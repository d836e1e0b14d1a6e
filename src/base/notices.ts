/** Wraps `notice` so that a rebuild does not repeat what the first build said. */
export function onceEach(notice: (text: string) => void): (text: string) => void {
  const said = new Set<string>();
  return (text) => {
    if (!said.has(text)) notice(text);
    said.add(text);
  };
}
