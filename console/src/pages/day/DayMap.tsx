import "./day.css";
import { Alert, Anchor, Group, MultiSelect, SegmentedControl, Text } from "@mantine/core";
import { keepPreviousData, useQuery } from "@tanstack/react-query";
import { useMemo, useState } from "react";
import { api, type Schemas } from "@/api/client";
import { t } from "@/i18n";
import { Panel } from "@/pages/today/Panel";
import { useQueryParam } from "@/shell/location";
import { JobScope, useRights } from "@/shell/session";
import { optionsOf, SearchInput } from "@/ui/inputs";
import { ErrorNote, Nothing } from "@/ui/states";
import { Time } from "@/ui/time";
import { DayTimeline } from "./DayTimeline";
import { Graph } from "./Graph";
import { JobPanel } from "./JobPanel";
import { lineage, mostTelling, projectOf, type DayJob } from "./jobs";
import { StartDayButton } from "./overrides";
import { Redos } from "./Redos";

const MOST_DRAWN = 300;
const VIEWS = optionsOf({ graph: t("Graph"), timeline: t("Timeline") });

/** When the day ends, and which deadlines it will miss. */
function Outlook({ jobs, onSelect }: { jobs: DayJob[]; onSelect: (job: string) => void }) {
  const left = jobs.filter(({ state }) => state !== "succeeded");
  const end = left.reduce((last, { expected_end: at }) => (at && at > last ? at : last), "");
  const late = left.filter((job) => job.late);
  return (
    <Group gap="0 8px" fz="sm">
      {t("{done} of {all} succeeded", { done: jobs.length - left.length, all: jobs.length })}
      {end && (
        <span>
          · {t("Expected end")} <Time at={end} />
        </span>
      )}
      {late.length > 0 && <span>· {t("Will miss a deadline:")}</span>}
      {late.slice(0, 5).map(({ job }) => (
        <Anchor key={job} component="button" c="red" onClick={() => onSelect(job)}>
          {job}
        </Anchor>
      ))}
      {late.length > 5 && `+${late.length - 5}`}
    </Group>
  );
}

function MapPanel({ day: { jobs, business_date: day } }: { day: Schemas["Day"] }) {
  const [view, setView] = useQueryParam("view");
  const [selected, onSelect] = useQueryParam("job");
  const [focused] = useQueryParam("focus");
  const [text, setText] = useState("");
  const [chosenFolds, setFolds] = useState<string[]>();
  const canOperate = useRights().somewhere("operator");
  const job = jobs.find((each) => each.job === selected);
  const centre = focused && job ? selected : "";
  const projects = useMemo(() => [...new Set(jobs.map(projectOf))].sort(), [jobs]);
  const foldsItself = jobs.length > MOST_DRAWN && projects.length > 1 && projects.length <= MOST_DRAWN;
  const folds = useMemo(() => chosenFolds ?? (foldsItself ? projects : []), [chosenFolds, foldsItself, projects]);
  const { shown, folded, left } = useMemo(() => {
    const sought = text.trim().toLowerCase();
    const found = (centre ? lineage(jobs, centre) : jobs).filter((each) => each.job.toLowerCase().includes(sought));
    const folded = new Set(sought || centre || view ? [] : folds);
    const open = found.filter((each) => !folded.has(projectOf(each)));
    const drawn = new Set(mostTelling(open, MOST_DRAWN, selected));
    const shown = found.filter((each) => drawn.has(each) || folded.has(projectOf(each)));
    return { shown, folded, left: found.length - shown.length };
  }, [jobs, text, centre, view, folds, selected]);
  const common = { jobs: shown, selected, onSelect };
  return (
    <Panel title={t("Map of {day}", { day })} beside={<Outlook jobs={jobs} onSelect={onSelect} />}>
      <Group gap="xs" p="xs">
        <SegmentedControl
          size="xs"
          data={VIEWS}
          value={view ? "timeline" : "graph"}
          onChange={(chosen) => setView(chosen === "graph" ? "" : chosen)}
        />
        <SearchInput w={170} placeholder={t("Find a job")} value={text} onChange={setText} />
        {projects.length > 1 && !view && (
          <MultiSelect
            aria-label={t("Fold projects")}
            placeholder={t("Fold projects")}
            className="map-folds"
            clearable
            data={projects}
            value={folds}
            onChange={setFolds}
          />
        )}
        <Text size="xs" c="dimmed" flex={1} miw={140}>
          {left > 0
            ? t("Showing {shown} of {all} jobs.", { shown: shown.length, all: shown.length + left })
            : t("A heavy line marks the critical path.")}
        </Text>
        {canOperate && jobs.some(({ state, scheduled_at }) => state === "expected" && scheduled_at) && (
          <StartDayButton day={day} />
        )}
      </Group>
      <div className="map-body">
        {!shown.length ? (
          <div className="map-view">
            <Nothing>{t("Nothing matches")}</Nothing>
          </div>
        ) : view ? (
          <DayTimeline {...common} />
        ) : (
          <Graph {...common} folded={folded} onUnfold={(name) => setFolds(folds.filter((each) => each !== name))} />
        )}
        {job && (
          <JobScope value={job.job}>
            <JobPanel key={job.job} {...{ job, day, jobs, onSelect }} />
          </JobScope>
        )}
      </div>
    </Panel>
  );
}

/** Without a date, it shows the one that is at work. */
export function DayMap({ date }: { date: string }) {
  const [whatIf, setWhatIf] = useQueryParam("what_if");
  const options = { path: { business_date: date || "current" }, query: { what_if: whatIf } };
  const { data, error } = useQuery({
    queryKey: ["day", options],
    queryFn: () => api.get("days/{business_date}", options),
    placeholderData: keepPreviousData,
    refetchInterval: ({ state }) => 2000 + (state.data?.jobs.length ?? 0), // a large day costs the server more
  });
  return (
    <>
      {whatIf && (
        <Alert color="violet" p="xs" flex="none">
          {t("These times suppose {supposed}. Nothing has been changed.", { supposed: whatIf })}{" "}
          <Anchor component="button" onClick={() => setWhatIf("")}>
            {t("Back to the real times")}
          </Anchor>
        </Alert>
      )}
      <ErrorNote error={error} />
      {data && data.jobs.length > 0 && (
        <div className="day-map">
          <MapPanel key={data.business_date} day={data} />
          <Redos day={data.business_date} />
        </div>
      )}
    </>
  );
}
