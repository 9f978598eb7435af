import { language, t } from "@/i18n";
import chinese from "./zh.json";

const PATTERNS = Object.keys(language === "zh" ? chinese : {}).map((template) => {
  const literal = template.replace(/[.*+?^$()|[\]\\]/g, "\\$&");
  return { template, pattern: new RegExp(`^${literal.replace(/\{(\w+)\}/g, "(?<$1>.+?)")}$`) };
});
const LONGEST = 2000;

/** A sentence that the server wrote, by the first template in this folder's zh.json that fits. Others stay English. */
export function translated(sentence: string): string {
  for (const { template, pattern } of sentence.length > LONGEST ? [] : PATTERNS) {
    const found = pattern.exec(sentence);
    if (found) return t(template, found.groups);
  }
  return t(sentence);
}
