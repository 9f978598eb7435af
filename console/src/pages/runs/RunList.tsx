import { Button, Group, SegmentedControl } from "@mantine/core";
import { IconActivity } from "@tabler/icons-react";
import { useState } from "react";
import type { Schemas } from "@/api/client";
import { t } from "@/i18n";
import { useQueryParam } from "@/shell/location";
import { useRights } from "@/shell/session";
import { DateInput, JobFilter } from "@/ui/inputs";
import { Page } from "@/ui/Page";
import { Paged } from "@/ui/Paged";
import { Empty } from "@/ui/states";
import { STATES } from "@/ui/status";
import { BulkDialog } from "./BulkDialog";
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
  const { onJob, somewhere } = useRights();
  const canOperate = fixedJob || job ? onJob("operator", fixedJob ?? job) : somewhere("operator");
  const [acting, setActing] = useState(false);

  // To an operator, a run with a failed node has failed even while another branch goes on.
  const byStatus =
    status === "failed" ? { failing: true } : { status: (status || undefined) as Schemas["RunsQuery"]["status"] };
  const filters = { job: fixedJob ?? (job || undefined), business_date: date || undefined, ...byStatus };
  // What another filter has hidden must not stay selected.
  const shown = JSON.stringify(filters);
  const [chosen, setChosen] = useState({ shown, keys: [] as string[] });
  const selection = {
    keys: chosen.shown === shown ? chosen.keys : [],
    onChange: (keys: string[]) => setChosen({ shown, keys }),
  };
  const count = selection.keys.length;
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
        {canOperate && (count > 0 || shown !== "{}") && (
          <Button ml="auto" variant={count ? "filled" : "default"} onClick={() => setActing(true)}>
            {count ? t("Act on {count} selected…", { count }) : t("Act on all that match…")}
          </Button>
        )}
      </Group>
      <Paged path="runs" query={filters} refetchInterval={2000} empty={empty}>
        {(runs) => <RunTable runs={runs} hideJob={!!fixedJob} selection={canOperate ? selection : undefined} />}
      </Paged>
      {acting && (
        <BulkDialog
          which={count ? { runs: selection.keys } : filters}
          onDone={() => selection.onChange([])}
          onClose={() => setActing(false)}
        />
      )}
    </div>
  );
}
