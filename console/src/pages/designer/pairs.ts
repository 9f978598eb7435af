/** An input that is a flat JSON object, as rows. Its ${...} expressions are not JSON, and stay as they are written. */

import type { Entry } from "./editor";

/** `written` is the value's JSON, which keeps its type for as long as the row's value is not edited. */
export type Pair = Entry & { written?: string };

const EXPRESSION = String.raw`\$\{[^{}]*\}`;
const STRING = String.raw`"(?:${EXPRESSION}|\\.|\$(?!\{)|[^"\\$])*"`;
const PAIR = new RegExp(String.raw`\s*(${STRING})\s*:\s*(${STRING}|${EXPRESSION}|[\w.+-]+)\s*(?:,(?!\s*$)|$)`, "gy");

function outsideExpressions(text: string, change: (piece: string) => string): string {
  return text
    .split(new RegExp(`(${EXPRESSION})`))
    .map((piece, index) => (index % 2 ? piece : change(piece)))
    .join("");
}

const quoted = (text: string) => `"${outsideExpressions(text, (piece) => JSON.stringify(piece).slice(1, -1))}"`;
const unquoted = (json: string) =>
  json[0] === '"' ? outsideExpressions(json.slice(1, -1), (piece) => JSON.parse(`"${piece}"`)) : json;

/** Undefined for what rows cannot show, such as a nested value or one expression for the whole. */
export function toPairs(text: string): Pair[] | undefined {
  const inside = text.trim() ? /^\{(.*)\}$/s.exec(text.trim())?.[1].trim() : "";
  const found = [...(inside ?? "").matchAll(PAIR)];
  if (found.map(([whole]) => whole).join("") !== inside) return undefined;
  try {
    return found.map(([, name, written]) => ({ name: unquoted(name), value: unquoted(written), written }));
  } catch {
    return undefined;
  }
}

export function fromPairs(pairs: Pair[]): string {
  function json({ value, written }: Pair) {
    if (written && unquoted(written) === value) return written;
    return new RegExp(`^${EXPRESSION}$`).test(value) ? value : quoted(value); // alone, it may give a list
  }
  const filled = pairs.filter(({ name, value }) => name || value);
  return filled.length ? `{${filled.map((pair) => `${quoted(pair.name)}: ${json(pair)}`).join(", ")}}` : "";
}
