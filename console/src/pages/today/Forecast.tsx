import { Alert, Anchor, Text } from "@mantine/core";
import { IconTelescope } from "@tabler/icons-react";
import { Link } from "wouter";
import type { Schemas } from "@/api/client";
import { useGet } from "@/api/hooks";
import { toJson } from "@/api/json";
import { t } from "@/i18n";
import { said } from "@/sentences";
import { useQueryParam } from "@/shell/location";
import { DataTable, type Column } from "@/ui/DataTable";
import { JobFilter } from "@/ui/inputs";
import { Page } from "@/ui/Page";
import { Empty, Loaded } from "@/ui/states";
import { Time } from "@/ui/time";
import { addDays, DateStepper } from "./dates";

const TriggerLink = ({ job }: { job: string }) => (
  <Anchor component={Link} href={`/jobs/${job}/triggers`} fw={500}>
    {job}
  </Anchor>
);

const COLUMNS: Column<Schemas["Forecast"]["runs"][number]>[] = [
  { label: t("Scheduled"), cell: (run) => <Time at={run.scheduled_at} zone={run.timezone} /> },
  { label: t("Job"), width: "16%", cell: (run) => <TriggerLink job={run.job} /> },
  {
    label: t("Trigger"),
    width: "12%",
    cell: ({ run, trigger }) =>
      run ? (
        <Anchor component={Link} href={`/runs/${run}`}>
          {t("Delayed start")}
        </Anchor>
      ) : (
        trigger
      ),
  },
  {
    label: t("Parameters"),
    width: "26%",
    cell: (run) => (
      <>
        {run.error && (
          <Text size="sm" c="red">
            {said(run, "error")}
          </Text>
        )}
        {Object.entries(run.parameters).map(([name, value]) => (
          <Text key={name} className="mono" fz={12} lineClamp={2}>
            {name} = {toJson(value)}
          </Text>
        ))}
      </>
    ),
  },
  {
    label: t("Waits for"),
    width: "32%",
    cell: (run) =>
      Object.keys(run.awaits).map((name) => (
        <Text key={name} size="sm" c="dimmed">
          {name}: {said(run, "awaits", name)}
        </Text>
      )),
  },
];

function Runs({ forecast: { runs, left_out, business_date: day } }: { forecast: Schemas["Forecast"] }) {
  return (
    <>
      {left_out.length > 0 && (
        <Alert color="yellow" p="xs" title={t("These triggers will not fire")} mah={180} style={{ overflowY: "auto" }}>
          {left_out.map(({ job, trigger, ...gap }) => (
            <div key={`${job}/${trigger}`} className="wraps">
              <TriggerLink job={job} /> · {trigger} · {said(gap, "reason")}
            </div>
          ))}
        </Alert>
      )}
      {!runs.length ? (
        <Empty icon={IconTelescope} title={t("No trigger fires for {day}", { day })} />
      ) : (
        <>
          <Text size="sm" c="dimmed">
            {t("Runs scheduled for this date: {count}", { count: runs.length })}
          </Text>
          <DataTable rows={runs} columns={COLUMNS} keyOf={(_, index) => index} />
        </>
      )}
    </>
  );
}

export default function Forecast() {
  const [date, setDate] = useQueryParam("date");
  const [job] = useQueryParam("job");

  const overview = useGet("overview", { query: { limit: 1 } }, { enabled: !date });
  const day = date || (overview.data ? addDays(overview.data.today, 1) : "");
  const forecast = useGet(
    "forecast/{business_date}",
    { path: { business_date: day }, query: { job } },
    { enabled: !!day },
  );
  return (
    <Page title={t("Forecast")} beside={<DateStepper value={day} onChange={setDate} />} actions={<JobFilter />}>
      {day ? (
        <Loaded query={forecast}>{(data) => <Runs key={day + job} forecast={data} />}</Loaded>
      ) : (
        <Loaded query={overview}>{() => null}</Loaded>
      )}
    </Page>
  );
}
