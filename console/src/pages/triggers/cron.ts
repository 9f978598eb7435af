/** The cron expressions that the builder can show as choices. The server alone decides what an expression means. */

import { WEEKDAYS } from "@/ui/weekdays";

/** Steps that divide the hour, so that the gaps are even. */
export const STEPS = [1, 2, 3, 5, 10, 15, 20, 30];

export interface Recipe {
  every: "minutes" | "hour" | "day" | "month";
  step: number;
  minute: number;
  hour: number;
  weekdays: string[];
  dayOfMonth: string;
}

export const USUAL: Recipe = {
  every: "day",
  step: 5,
  minute: 30,
  hour: 15,
  weekdays: WEEKDAYS.slice(0, 5),
  dayOfMonth: "1",
};

export function toCron({ every, step, minute, hour, weekdays, dayOfMonth }: Recipe): string {
  const days = WEEKDAYS.filter((day) => weekdays.includes(day)).join(",");
  const week = weekdays.length === WEEKDAYS.length ? "*" : days.replace(/^MON,TUE,WED,THU,FRI$/, "MON-FRI");
  if (every === "minutes") return `0 0/${step} * ? * ${week}`;
  if (every === "hour") return `0 ${minute} * ? * ${week}`;
  return every === "day" ? `0 ${minute} ${hour} ? * ${week}` : `0 ${minute} ${hour} ${dayOfMonth} * ?`;
}

/** Undefined unless the choices would write exactly this expression again. */
export function fromCron(expression: string): Recipe | undefined {
  const match = /^0 (?:0\/(\d+)|([1-5]?\d)) (\*|1?\d|2[0-3]) (\?|LW?|[1-9]|[12]\d|3[01]) \* (\S+)$/.exec(expression);
  if (!match) return undefined;
  const [, step, minute, hour, day, week] = match;
  const recipe: Recipe = {
    every: step ? "minutes" : hour === "*" ? "hour" : day === "?" ? "day" : "month",
    step: Number(step ?? USUAL.step),
    minute: Number(minute ?? 0),
    hour: hour === "*" ? USUAL.hour : Number(hour),
    weekdays: week === "*" ? WEEKDAYS : week === "MON-FRI" || week === "?" ? USUAL.weekdays : week.split(","),
    dayOfMonth: day === "?" ? USUAL.dayOfMonth : day,
  };
  return STEPS.includes(recipe.step) && toCron(recipe) === expression ? recipe : undefined;
}
