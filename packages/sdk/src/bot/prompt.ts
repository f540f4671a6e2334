/** Marks where a value goes while the text around it is measured. */
const SLOT = "\0";

function dedent(strings: TemplateStringsArray, ...values: unknown[]): string {
  const [first = "", ...rest] = strings.join(SLOT).split("\n");
  const indents = rest.filter((line) => line.trim()).map((line) => line.search(/\S/));
  const margin = Math.min(...indents);
  const lines = [first.trimStart(), ...rest.map((line) => (line.trim() ? line.slice(margin) : ""))];
  let next = 0;
  return lines
    .join("\n")
    .replace(/^\n+|\n+$/g, "")
    .replaceAll(SLOT, () => String(values[next++]));
}

/** A template literal without its common indentation. The values in it are left as they are. */
export const prompt = Object.assign(dedent, {
  lines: (strings: TemplateStringsArray, ...values: unknown[]): string[] =>
    dedent(strings, ...values).split("\n"),
});
