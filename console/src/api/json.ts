import { LosslessNumber, parse, stringify } from "lossless-json";

/** A plain number where that prints the same digits, else a LosslessNumber, which String() prints exactly. */
export function exactNumber(text: string): number | LosslessNumber {
  return String(Number(text)) === text ? Number(text) : new LosslessNumber(text);
}

export const parseJson = <T = unknown>(text: string) => parse(text, null, exactNumber) as T;
export const toJson = (value: unknown, indent?: number) => stringify(value, undefined, indent) ?? "";
export const valueInWords = (value: unknown) =>
  typeof value === "string" ? value : value == null ? "" : toJson(value);

/** Every number in a JSON text, and now and then a piece of a string that looks like one. */
const NUMBER = /(?:^|[:,[])\s*(-?\d[\d.eE+-]*)(?=\s*(?:[,}\]]|$))/g;

/** For the server's JSON, which may be megabytes. The browser's parser is far faster, where it would lose no digit. */
export function parseReply<T = unknown>(text: string): T {
  for (const [, number] of text.matchAll(NUMBER)) if (String(Number(number)) !== number) return parseJson(text);
  return JSON.parse(text);
}

/** The start of a value's indented JSON. The rest is not written, however large it is. */
export function jsonStart(value: unknown, length: number): string {
  let room = length; // each value takes a character at least
  return (stringify(value, (_, each) => (room-- > 0 ? each : undefined), 2) ?? "").slice(0, length);
}
