import { Group, SegmentedControl, Select, TextInput } from "@mantine/core";
import { IconActivity } from "@tabler/icons-react";
import { useState } from "react";
import type { Schemas } from "@/api/client";
import { useAll, useGet } from "@/api/hooks";
import { t } from "@/i18n";
import { useQueryParam } from "@/shell/location";
import { Page } from "@/ui/Page";
import { Pager } from "@/ui/Pager";
import { Empty, Loaded } from "@/ui/states";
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
  const [job, setJob] = useQueryParam("job");
  const [status, setStatus] = useQueryParam("status");
  const [date, setDate] = useQueryParam("business_date");
  const jobs = useAll("jobs", {}, { enabled: !fixedJob }).data ?? [];
  const filters = { job: fixedJob ?? job, status, business_date: date } as Schemas["RunsQuery"];
  return (
    <div className="page-body">
      <Group gap="xs">
        <SegmentedControl
          value={status}
          onChange={setStatus}
          data={[{ value: "", label: t("All") }, ...STATUSES.map((value) => ({ value, label: STATES[value].label }))]}
        />
        {!fixedJob && (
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
        )}
        <TextInput
          type="date"
          max="9999-12-31"
          aria-label={t("Business date")}
          title={t("Business date")}
          value={date}
          onChange={(event) => setDate(event.target.value)}
        />
      </Group>
      <PagedRuns
        key={JSON.stringify(filters)}
        filters={filters}
        hideJob={!!fixedJob}
        filtered={!!(job || status || date)}
      />
    </div>
  );
}

type PagedProps = { filters: Schemas["RunsQuery"]; hideJob?: boolean; filtered?: boolean };

function PagedRuns({ filters, hideJob, filtered }: PagedProps) {
  const [cursors, setCursors] = useState<string[]>([]);
  const runs = useGet("runs", { query: { ...filters, cursor: cursors.at(-1) } }, { refetchInterval: 2000 });
  return (
    <Loaded query={runs}>
      {({ items, next }) => (
        <>
          {items.length > 0 ? (
            <RunTable runs={items} hideJob={hideJob} />
          ) : filtered ? (
            <Empty icon={IconActivity} title={t("Nothing matches")} />
          ) : (
            <Empty
              icon={IconActivity}
              title={t("No runs yet")}
              hint={t("Runs appear here when a job is started, by hand or by a trigger.")}
            />
          )}
          <Pager cursors={cursors} next={next} onChange={setCursors} />
        </>
      )}
    </Loaded>
  );
}
