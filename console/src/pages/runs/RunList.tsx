import { Group, SegmentedControl } from "@mantine/core";
import { IconActivity } from "@tabler/icons-react";
import type { Schemas } from "@/api/client";
import { t } from "@/i18n";
import { useQueryParam } from "@/shell/location";
import { DateInput, JobFilter } from "@/ui/inputs";
import { Page } from "@/ui/Page";
import { Paged } from "@/ui/Paged";
import { Empty } from "@/ui/states";
import { STATES } from "@/ui/status";
import { RunTable } from "./RunTable";

const STATUSES = ["pending", "running", "succeeded", "failed", "terminated", "skipped"] as const;

export function RunsPage() {
  return (
    <Page title={t("Runs")} flush>
      <JobRuns />
    </Page>
  );
}

export function JobRuns({ job: fixedJob }: { job?: string }) {
  const [job] = useQueryParam("job");
  const [status, setStatus] = useQueryParam("status");
  const [date, setDate] = useQueryParam("business_date");

  const filters = { job: fixedJob ?? job, status, business_date: date } as Schemas["RunsQuery"];
  const empty =
    job || status || date ? (
      <Empty icon={IconActivity} title={t("Nothing matches")} />
    ) : (
      <Empty
        icon={IconActivity}
        title={t("No runs yet")}
        hint={t("Runs appear here when a job is started, by hand or by a trigger.")}
      />
    );
  return (
    <div className="page-body">
      <Group gap="xs">
        <SegmentedControl
          value={status}
          onChange={setStatus}
          data={[{ value: "", label: t("All") }, ...STATUSES.map((value) => ({ value, label: STATES[value].label }))]}
        />
        {!fixedJob && <JobFilter />}
        <DateInput aria-label={t("Business date")} title={t("Business date")} value={date} onChange={setDate} />
      </Group>
      <Paged path="runs" query={filters} refetchInterval={2000} empty={empty}>
        {(runs) => <RunTable runs={runs} hideJob={!!fixedJob} />}
      </Paged>
    </div>
  );
}
