import { useEffect, useState } from "react";
import { t } from "@/i18n";

// Swedish writes 2027-01-04 17:30:00, which is unambiguous in both of our languages.
const format = new Intl.DateTimeFormat("sv-SE", { dateStyle: "short", timeStyle: "medium" });
const zone = format.resolvedOptions().timeZone;

/** In the browser's timezone. */
export const formatTime = (iso: string) => format.format(new Date(iso));

export function Time({ at }: { at: string | null | undefined }) {
  if (!at) return "–";
  return (
    <time dateTime={at} title={`${zone} · ${at}`}>
      {formatTime(at)}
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
