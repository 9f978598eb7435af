/** Texts are written in English. Every zh.json under src/ maps some of them to Chinese. */

export type Language = "en" | "zh";

const KEY = "batonflow.language";
export const language: Language = (localStorage.getItem(KEY) ?? navigator.language).startsWith("zh") ? "zh" : "en";
export const locale = language === "zh" ? "zh-CN" : "en-GB";

const files = import.meta.glob<Record<string, string>>("./**/zh.json", { eager: true, import: "default" });
const translations = new Map(language === "zh" ? Object.values(files).flatMap(Object.entries) : []);

export const fill = (text: string, values: Record<string, string | number>) =>
  text.replace(/\{(\w+)\}/g, (whole, name) => String(Object.hasOwn(values, name) ? (values[name] ?? whole) : whole));

/** The text in the user's language, with each {name} filled in. A text with no translation stays as it is. */
export function t(text: string, values?: Record<string, string | number>): string {
  const translated: string = translations.get(text) ?? text;
  return values ? fill(translated, values) : translated;
}

/** Reloads the page, so `t` may be called anywhere, even as a module loads. */
export function setLanguage(next: Language) {
  localStorage.setItem(KEY, next);
  location.reload();
}
