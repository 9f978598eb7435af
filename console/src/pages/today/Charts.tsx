import { Tooltip } from "@mantine/core";
import type { Schemas } from "@/api/client";
import { useGet } from "@/api/hooks";
import { t } from "@/i18n";
import { Loaded, Nothing } from "@/ui/states";
import { STATES } from "@/ui/status";
import { formatDuration } from "@/ui/time";
import { addDays } from "./dates";
import { Panel } from "./Panel";

const DAYS = 14;

type Day = Schemas["DayStatistics"];
type Series = { label: string; color: string; of: (day: Day) => number };

const OUTCOMES: Series[] = (
  ["succeeded", "failed", "running", "pending", "terminated", "rerun", "skipped"] as const
).map((status) => ({
  label: STATES[status].label,
  color: `${STATES[status].color}-${status === "skipped" ? 3 : status === "rerun" ? 4 : 6}`,
  of: (day) => day.outcomes[status] ?? 0,
}));
const DURATIONS: Series[] = [
  { label: t("Longest"), color: "indigo-2", of: (day) => day.longest_ms ?? 0 },
  { label: t("Mean"), color: "indigo-6", of: (day) => day.mean_ms ?? 0 },
];

interface BarsProps {
  days: Day[];
  series: Series[];
  /** Otherwise each series is drawn over the one before. */
  stacked?: boolean;
  format: (value: number) => string;
  onPick: (day: string) => void;
}

function Bars({ days, series: all, stacked, format, onPick }: BarsProps) {
  const series = all.filter(({ of }) => days.some(of));
  const top = Math.max(
    ...days.map((day) => series.reduce((sum, { of }) => (stacked ? sum + of(day) : Math.max(sum, of(day))), 0)),
  );
  if (!top) return <Nothing>{t("No data for these {count} days", { count: DAYS })}</Nothing>;
  const paint = (color: string) => `var(--mantine-color-${color})`;
  return (
    <div className="chart">
      <div className="chart-top">{format(top)}</div>
      <div className="chart-bars" data-stacked={stacked}>
        {days.map((day, index) => {
          const parts = series.filter(({ of }) => of(day));
          const words = [day.business_date, ...parts.map(({ label, of }) => `${label} ${format(of(day))}`)].join(" · ");
          return (
            <Tooltip
              key={day.business_date}
              label={words}
              openDelay={0}
              events={{ hover: true, focus: true, touch: false }}
            >
              <button
                type="button"
                aria-label={words}
                data-label={index % 2 ? day.business_date.slice(5) : ""}
                onClick={() => onPick(day.business_date)}
              >
                {parts.map(({ label, color, of }) => (
                  <i key={label} style={{ height: `${(100 * of(day)) / top}%`, background: paint(color) }} />
                ))}
              </button>
            </Tooltip>
          );
        })}
      </div>
      <div className="chart-legend">
        {series.map(({ label, color }) => (
          <span key={label}>
            <i style={{ background: paint(color) }} />
            {label}
          </span>
        ))}
      </div>
    </div>
  );
}

export function Charts({ until, onPick }: { until: string; onPick: (day: string) => void }) {
  const statistics = useGet("statistics", { query: { until, days: DAYS } }, { refetchInterval: 10_000 });
  const chart = (props: Omit<BarsProps, "days" | "onPick">) => (
    <Loaded query={statistics}>
      {({ days }) => {
        const dates = Array.from({ length: DAYS }, (_, index) => addDays(until, index + 1 - DAYS));
        const filled = dates.map(
          (date) => days.find((day) => day.business_date === date) ?? { business_date: date, outcomes: {} },
        );
        return <Bars {...props} days={filled} onPick={onPick} />;
      }}
    </Loaded>
  );
  return (
    <>
      <Panel title={t("Outcomes")}>
        {chart({ series: OUTCOMES, stacked: true, format: (count) => count.toLocaleString("en") })}
      </Panel>
      <Panel title={t("Durations of successes")}>{chart({ series: DURATIONS, format: formatDuration })}</Panel>
    </>
  );
}
