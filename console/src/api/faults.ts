import { language } from "@/i18n";
import { inWords, said, wordingOf, type Wording } from "@/sentences";
import type { Problem, Schemas } from "./client";

/** One thing wrong with a request. `fields` is the path to it, and `atField` needs no mention of that path. */
export type Fault = { text: string; atField: string; fields: string[] };

/** A name is in the request's path, so the server names no field for these. */
const ABOUT_NAME = [
  "{name} is not a valid {what} name. Use up to {most} letters, digits, - and _",
  "{name} is not a valid parameter name. Use up to {most} letters, digits and _, starting with no digit. {reserved} are taken",
  "there is already a {kind} named {name}",
  "there is already a job named {name}",
  "the name {name} is taken. User names are unique across tenants",
];

export const problemInWords = (problem: Problem) =>
  [said(problem, "cause"), said(problem, "remedy")].filter(Boolean).join(language === "zh" ? "。" : ". ");

/** The values of the first sentence with a value named `field`. Its `cause`, if it has one, is what is wrong there. */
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
  const path = ABOUT_NAME.includes(wording.code) ? ["name"] : pathOf(wording);
  return { text, atField: inWords(place?.cause ?? wording), fields: [...within, ...path] };
}

/** A definition's element is its section, its name and then its fields. Others are a parameter or a node. */
export function faultOfProblem(problem: Problem): Fault {
  const parts = problem.element?.split(".") ?? [];
  const fields = parts.length > 1 ? parts.slice(2) : parts;
  const text = [fields.join("."), problemInWords(problem)].filter(Boolean).join(": ");
  return faultOf(wordingOf(problem, "cause"), text, fields);
}

export function faultsOf(refusal: Schemas["ProblemDocument"]): Fault[] {
  const errors = refusal.problems.filter(({ severity }) => severity !== "warning");
  const whole = faultOf(wordingOf(refusal, "detail"), said(refusal, "detail"));
  const isSummary = errors.some(({ cause }) => refusal.detail.includes(cause));
  return [...(isSummary ? [] : [whole]), ...errors.map(faultOfProblem)];
}
