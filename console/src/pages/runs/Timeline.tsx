import { useVirtualizer } from "@tanstack/react-virtual";
import { useRef } from "react";
import { t } from "@/i18n";
import { Empty } from "@/ui/states";
import { STATES, StatusBadge } from "@/ui/status";
import { formatDuration, formatTime, offsetAt, useNow } from "@/ui/time";
import { isLive, nameOf, stateOf, type Run, type Visit } from "./run";

const ROW_HEIGHT = 30;

export function Timeline({
  run,
  selected,
  onSelect,
}: {
  run: Run;
  selected?: Visit;
  onSelect: (visit: Visit) => void;
}) {
  const scroller = useRef<HTMLDivElement>(null);
  const now = useNow(isLive(run));
  // A gateway that was passed says nothing that the diagram does not.
  const visits = run.nodes.filter(({ type, state }) => !(type.endsWith("Gateway") && state === "succeeded"));
  const rows = useVirtualizer({
    count: visits.length,
    getScrollElement: () => scroller.current,
    estimateSize: () => ROW_HEIGHT,
    overscan: 10,
  });
  const first = Date.parse(run.started_at ?? run.created_at);
  const last = run.ended_at ? Date.parse(run.ended_at) : now;
  const percent = (ms: number) => `${Math.max(0, Math.min(100, (100 * ms) / Math.max(1, last - first)))}%`;
  const endOf = ({ ended_at }: { ended_at: string | null }) => (ended_at ? Date.parse(ended_at) : last);

  return (
    <div ref={scroller} className="timeline">
      {!visits.length && <Empty title={t("No node has started")} />}
      <div style={{ height: rows.getTotalSize(), position: "relative" }}>
        {rows.getVirtualItems().map(({ index, start }) => {
          const visit = visits[index];
          const began = Date.parse(visit.started_at);
          return (
            <button
              key={visit.visit}
              className="timeline-row"
              style={{ top: start }}
              aria-pressed={visit.visit === selected?.visit}
              onClick={() => onSelect(visit)}
            >
              <span className="timeline-name">{nameOf(visit)}</span>
              <StatusBadge state={stateOf(visit)} />
              <time className="timeline-figure" data-zone={offsetAt(visit.started_at)}>
                {formatTime(visit.started_at).slice(11)}
              </time>
              <span className="timeline-track">
                <span
                  className={`tone-${STATES[stateOf(visit)].color}`}
                  style={{ left: percent(began - first), width: percent(endOf(visit) - began) }}
                />
              </span>
              <span className="timeline-figure">{formatDuration(endOf(visit) - began)}</span>
            </button>
          );
        })}
      </div>
    </div>
  );
}
