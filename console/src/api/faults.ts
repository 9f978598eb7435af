import { inWords, said, wordingOf, type Wording } from "@/sentences";
import type { Problem, Schemas } from "./client";

/** One thing wrong with a request. `fields` is the path to it, and `atField` needs no mention of that path. */
export type Fault = { text: string; atField: string; fields: string[] };

export const problemInWords = (problem: Problem) =>
  [said(problem, "cause"), said(problem, "remedy")].filter(Boolean).join(". ");

/** The innermost sentence with a value named `field`. Its `cause`, if it has one, is what is wrong there. */
function placed(wording: Wording | string): Wording["values"] {
  if (typeof wording === "string") return undefined;
  const { values = {} } = wording;
  return values.field ? { cause: wording, ...values } : Object.values(values).map(placed).find(Boolean);
}

const pathOf = (wording: Wording | string): string[] => {
  const place = placed(wording);
  if (!place) return [];
  const inner = place.cause !== wording && placed(place.cause)?.field !== place.field ? pathOf(place.cause) : [];
  return [...inWords(place.field).split(/[.[\]`]+/), ...inner];
};

function faultOf(wording: Wording, text: string, within: string[] = []): Fault {
  const place = placed(wording);
  return { text, atField: inWords(place?.cause ?? wording), fields: [...within, ...pathOf(wording)] };
}

/** A definition's element is its section, its name and then its fields. A diagram's is a node's id. */
function faultOfProblem(problem: Problem): Fault {
  const parts = problem.element?.split(".") ?? [];
  const fields = parts.slice(2);
  const place = parts.length > 1 ? fields.join(".") : parts[0];
  return faultOf(wordingOf(problem, "cause"), [place, problemInWords(problem)].filter(Boolean).join(": "), fields);
}

export function faultsOf(refusal: Schemas["ProblemDocument"]): Fault[] {
  const errors = refusal.problems.filter(({ severity }) => severity !== "warning");
  const whole = faultOf(wordingOf(refusal, "detail"), said(refusal, "detail"));
  const isSummary = errors.some(({ cause }) => refusal.detail.includes(cause));
  return [...(isSummary ? [] : [whole]), ...errors.map(faultOfProblem)];
}
