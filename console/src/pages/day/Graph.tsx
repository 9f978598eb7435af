import { useMemo, type CSSProperties } from "react";
import { t } from "@/i18n";
import { clockTime } from "@/ui/time";
import { lookOf, urgencyOf, type DayJob } from "./jobs";
import { curve, HEIGHT, layOut, WIDTH, type Box } from "./layout";

export type ViewProps = { jobs: DayJob[]; selected: string; onSelect: (job: string) => void };
type Props = ViewProps & { folded: Set<string>; onUnfold: (project: string) => void };

export const toneOf = (job: DayJob) => ({ "--tone": `var(--mantine-color-${lookOf(job).color}-6)` }) as CSSProperties;

function noteOf({ project, jobs }: Box): string {
  const [job] = jobs;
  const done = jobs.filter(({ state }) => state === "succeeded").length;
  if (project) return t("{done} of {all} succeeded", { done, all: jobs.length });
  const end = job.expected_end && (job.state === "succeeded" ? "" : "~") + clockTime(job.expected_end);
  const flag = job.inputs_changed ? t("Inputs changed") : job.late && t("Late");
  return [lookOf(job).label, flag, end].filter(Boolean).join(" · ");
}

export function Graph({ jobs, folded, selected, onSelect, onUnfold }: Props) {
  const { placed, alone, width, height } = useMemo(() => layOut(jobs, folded), [jobs, folded]);
  function draw(box: Box) {
    const worst = box.jobs.reduce((one, other) => (urgencyOf(other) < urgencyOf(one) ? other : one));
    return (
      <button
        key={box.id}
        type="button"
        className="map-box"
        title={`${box.project ?? box.id}\n${noteOf(box)}`}
        aria-pressed={box.id === selected}
        data-state={worst.state}
        data-folded={box.project}
        data-critical={box.jobs.some(({ critical }) => critical) || undefined}
        data-flagged={box.jobs.some(({ late, inputs_changed }) => late || inputs_changed) || undefined}
        style={{ ...toneOf(worst), left: box.x, top: box.y, width: WIDTH, height: HEIGHT }}
        onClick={() => (box.project ? onUnfold(box.project) : onSelect(box.id))}
      >
        <b>{box.project ?? box.id}</b> <span>{noteOf(box)}</span>
      </button>
    );
  }
  const edges = placed.flatMap((to) => [...to.inputs].map(([from, critical]) => ({ from, to, critical })));
  const lines = (kind: string, chosen: typeof edges) => (
    <path className={kind} d={chosen.map(({ from, to }) => curve(from, to)).join("")} />
  );
  const critical = edges.filter((edge) => edge.critical);
  const near = edges.filter(({ from, to }) => from.id === selected || to.id === selected);
  return (
    <div className="map-view">
      <div className="map-graph" style={{ width, height }}>
        <svg width={width} height={height} aria-hidden>
          {lines("plain", edges)}
          {lines("critical", critical)}
          {lines("near", near)}
        </svg>
        {placed.map(draw)}
      </div>
      {alone.length > 0 && <div className="map-alone">{alone.map(draw)}</div>}
    </div>
  );
}
