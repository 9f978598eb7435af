import { Alert, Anchor, Button, Select, Table, Text } from "@mantine/core";
import { IconTelescope } from "@tabler/icons-react";
import { useState } from "react";
import { Link } from "wouter";
import type { Schemas } from "@/api/client";
import { useAll, useGet } from "@/api/hooks";
import { toJson } from "@/api/json";
import { t } from "@/i18n";
import { translated } from "@/sentences";
import { useQueryParam } from "@/shell/location";
import { Page } from "@/ui/Page";
import { Empty, Loaded } from "@/ui/states";
import { Time } from "@/ui/time";
import { addDays, DateStepper } from "./dates";

const PAGE = 200;

const TriggerLink = ({ job }: { job: string }) => (
  <Anchor component={Link} href={`/jobs/${job}/triggers`} fw={500}>
    {job}
  </Anchor>
);

function Runs({ forecast: { runs, left_out, business_date: day } }: { forecast: Schemas["Forecast"] }) {
  const [shown, setShown] = useState(PAGE);
  return (
    <>
      {left_out.length > 0 && (
        <Alert color="yellow" p="xs" title={t("These triggers will not fire")} mah={180} style={{ overflowY: "auto" }}>
          {left_out.map(({ job, trigger, reason }) => (
            <div key={`${job}/${trigger}`} className="wraps">
              <TriggerLink job={job} /> · {trigger} · {t(reason)}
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
          <Table layout="fixed">
            <Table.Thead>
              <Table.Tr>
                <Table.Th w={170}>{t("Scheduled")}</Table.Th>
                <Table.Th w="16%">{t("Job")}</Table.Th>
                <Table.Th w="12%">{t("Trigger")}</Table.Th>
                <Table.Th>{t("Parameters")}</Table.Th>
                <Table.Th>{t("Waits for")}</Table.Th>
              </Table.Tr>
            </Table.Thead>
            <Table.Tbody className="wraps">
              {runs.slice(0, shown).map((run, index) => (
                <Table.Tr key={index} style={{ verticalAlign: "top" }}>
                  <Table.Td>
                    <Time at={run.scheduled_at} />
                  </Table.Td>
                  <Table.Td>
                    <TriggerLink job={run.job} />
                  </Table.Td>
                  <Table.Td>
                    {run.run ? (
                      <Anchor component={Link} href={`/runs/${run.run}`}>
                        {t("Delayed start")}
                      </Anchor>
                    ) : (
                      run.trigger
                    )}
                  </Table.Td>
                  <Table.Td>
                    {run.error && (
                      <Text size="sm" c="red">
                        {run.error}
                      </Text>
                    )}
                    {Object.entries(run.parameters).map(([name, value]) => (
                      <Text key={name} className="mono" fz={12} lineClamp={2}>
                        {name} = {toJson(value)}
                      </Text>
                    ))}
                  </Table.Td>
                  <Table.Td c="dimmed">
                    {Object.entries(run.awaits).map(([name, what]) => (
                      <div key={name}>
                        {name}: {translated(what)}
                      </div>
                    ))}
                  </Table.Td>
                </Table.Tr>
              ))}
            </Table.Tbody>
          </Table>
        </>
      )}
      {runs.length > shown && (
        <Button variant="default" mx="auto" onClick={() => setShown(shown + PAGE)}>
          {t("Show more")}
        </Button>
      )}
    </>
  );
}

export default function Forecast() {
  const [date, setDate] = useQueryParam("date");
  const [job, setJob] = useQueryParam("job");
  const jobs = useAll("jobs").data?.filter(({ trigger_count }) => trigger_count) ?? [];
  const overview = useGet("overview", { query: { limit: 1 } }, { enabled: !date });
  const day = date || (overview.data ? addDays(overview.data.today, 1) : "");
  const forecast = useGet(
    "forecast/{business_date}",
    { path: { business_date: day }, query: { job } },
    { enabled: !!day },
  );
  return (
    <Page
      title={t("Forecast")}
      beside={<DateStepper value={day} onChange={setDate} />}
      actions={
        <Select
          aria-label={t("Job")}
          placeholder={t("Any job")}
          searchable
          clearable
          limit={100}
          data={jobs.map(({ name }) => name)}
          value={job || null}
          onChange={setJob}
        />
      }
    >
      {day ? (
        <Loaded query={forecast}>{(data) => <Runs key={day + job} forecast={data} />}</Loaded>
      ) : (
        <Loaded query={overview}>{() => null}</Loaded>
      )}
    </Page>
  );
}
