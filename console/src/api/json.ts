import { LosslessNumber, parse, stringify } from "lossless-json";

/** A plain number where that prints the same digits, else a LosslessNumber, which String() prints exactly. */
export function exactNumber(text: string): number | LosslessNumber {
  return String(Number(text)) === text ? Number(text) : new LosslessNumber(text);
}

export const parseJson = <T = unknown>(text: string) => parse(text, null, exactNumber) as T;
export const toJson = (value: unknown, indent?: number) => stringify(value, undefined, indent) ?? "";
