/** The server's sentences, each by its code and values, in the user's language. */

import type { Schemas } from "@/api/client";
import { fill, language } from "@/i18n";
import en from "../../schemas/sentences/en.json";
import zh from "../../schemas/sentences/zh.json";

export type Wording = Schemas["Wording"];
type Worded = { wording?: Record<string, Wording> };

const catalogue = new Map(Object.entries(language === "zh" ? { ...en, ...zh } : en));

export function inWords(wording: Wording | string): string {
  if (typeof wording === "string") return wording;
  const values = Object.entries(wording.values ?? {}).map(([name, value]) => [name, inWords(value)]);
  return fill(catalogue.get(wording.code) ?? wording.code, Object.fromEntries(values));
}

/** `key` picks from a field that is a list or a map. A sentence with no values is its own code. */
export function wordingOf<Item extends object>(item: Item, field: keyof Item & string, key?: string | number): Wording {
  const [name, text] = key === undefined ? [field, item[field]] : [`${field}.${key}`, Object(item[field])[key]];
  return (item as Worded).wording?.[name] ?? { code: String(text ?? "") };
}

/** `said(alert, "text")`. One that has no translation stays English. */
export const said = <Item extends object>(item: Item, field: keyof Item & string, key?: string | number) =>
  inWords(wordingOf(item, field, key));
