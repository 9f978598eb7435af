import { t } from "@/i18n";
import { clockTime, formatTime, offsetAt } from "@/ui/time";
import { toneOf, type ViewProps } from "./Graph";
import { lookOf } from "./jobs";

const TICKS = [0, 0.5, 1];

/** A bar for each job. What has yet to happen is hatched. */
export function DayTimeline({ jobs, selected, onSelect }: ViewProps) {
  const rows = jobs
    .map((job) => ({
      job,
      start: Date.parse(job.expected_start!),
      end: Date.parse(job.expected_end ?? job.expected_start!),
    }))
    .sort((one, other) => one.start - other.start);
  const deadlines = jobs.flatMap(({ deadline }) => (deadline ? [Date.parse(deadline)] : []));
  const first = Math.min(...rows.map(({ start }) => start), ...deadlines);
  const length = Math.max(first + 1000, ...rows.map(({ end }) => end), ...deadlines) - first;
  const share = (ms: number) => `${(100 * ms) / length}%`;
  const ticks = TICKS.map((part) => new Date(first + part * length).toISOString());
  return (
    <div className="map-view">
      <div className="map-row map-axis">
        <span>{offsetAt(ticks[0])}</span>
        <div>
          {ticks.map((tick) => (
            <span key={tick} title={formatTime(tick)}>
              {clockTime(tick)}
            </span>
          ))}
        </div>
        <span>{t("Ends")}</span>
      </div>
      {rows.map(({ job, start, end }) => (
        <button
          key={job.job}
          type="button"
          className="map-row"
          title={lookOf(job).label}
          aria-pressed={job.job === selected}
          data-state={job.state}
          data-critical={job.critical || undefined}
          data-flagged={job.late || undefined}
          style={toneOf(job)}
          onClick={() => onSelect(job.job)}
        >
          <b>{job.job}</b>
          <div>
            <i style={{ left: share(start - first), width: share(end - start) }} />
            {job.deadline && (
              <u
                title={`${t("Deadline")} ${formatTime(job.deadline)}`}
                style={{ left: share(Date.parse(job.deadline) - first) }}
              />
            )}
          </div>
          <span>{job.expected_end ? (job.state === "succeeded" ? "" : "~") + clockTime(job.expected_end) : "–"}</span>
        </button>
      ))}
    </div>
  );
}
