import { useEffect, useState } from "react";
import { t } from "@/i18n";

const formats = new Map<string | undefined, Intl.DateTimeFormat>();

/** In the browser's timezone, unless another is named. Swedish writes 2027-01-04 17:30:00, which both languages read. */
export function formatTime(iso: string, timeZone?: string): string {
  if (!formats.has(timeZone))
    formats.set(timeZone, new Intl.DateTimeFormat("sv-SE", { dateStyle: "short", timeStyle: "medium", timeZone }));
  return formats.get(timeZone)!.format(new Date(iso));
}

/** Hours and minutes in the browser's timezone, where there is room for no more. */
export const clockTime = (iso: string) => formatTime(iso).slice(11, 16);

/** The browser's offset at that time, such as UTC+8 or UTC-3:30. */
export function offsetAt(iso: string): string {
  const east = -new Date(iso).getTimezoneOffset();
  const [hours, minutes] = [Math.floor(Math.abs(east) / 60), Math.abs(east) % 60];
  return east ? `UTC${east > 0 ? "+" : "-"}${hours}${minutes ? `:${minutes}` : ""}` : "UTC";
}

/** It always names its zone. Give `zone` for a fire, so that it reads as its trigger was written. */
export function Time({ at, zone }: { at: string | null | undefined; zone?: string | null }) {
  if (!at) return "–";
  return (
    <time dateTime={at} data-zone={zone ?? offsetAt(at)} title={zone ? `${formatTime(at)} ${offsetAt(at)}` : at}>
      {formatTime(at, zone?.trim())}
    </time>
  );
}

export function formatDuration(ms: number): string {
  const seconds = Math.floor(ms / 1000);
  const minutes = Math.floor(seconds / 60);
  if (seconds < 1) return t("{ms} ms", { ms: Math.max(0, Math.round(ms)) });
  if (minutes < 1) return t("{s} s", { s: seconds < 10 ? (Math.floor(ms / 100) / 10).toFixed(1) : seconds });
  if (minutes < 60) return t("{m} min {s} s", { m: minutes, s: seconds % 60 });
  return t("{h} h {m} min", { h: Math.floor(minutes / 60), m: minutes % 60 });
}

/** The time now, renewed each second while `ticking`. */
export function useNow(ticking: boolean): number {
  const [, tick] = useState(0);
  useEffect(() => {
    if (!ticking) return;
    const timer = setInterval(() => tick((count) => count + 1), 1000);
    return () => clearInterval(timer);
  }, [ticking]);
  return Date.now();
}

/** It counts up while there is no end. */
export function Duration({ from, to }: { from: string | null | undefined; to: string | null | undefined }) {
  const now = useNow(!!from && !to);
  return from ? formatDuration((to ? Date.parse(to) : now) - Date.parse(from)) : "–";
}
