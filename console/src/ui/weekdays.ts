import { locale } from "@/i18n";

export const WEEKDAYS = ["MON", "TUE", "WED", "THU", "FRI", "SAT", "SUN"];

/** Day 0 is Monday, as was 1 January 2024. */
export const weekdayName = (day: number, weekday: "short" | "narrow") =>
  new Date(2024, 0, 1 + day).toLocaleDateString(locale, { weekday });

export const WEEKDAY_NAMES = Object.fromEntries(WEEKDAYS.map((day, index) => [day, weekdayName(index, "short")]));
