import { Alert, Group, Pagination, Stack } from "@mantine/core";
import { useState } from "react";
import type { Schemas } from "@/api/client";
import { t } from "@/i18n";
import { RunLink } from "@/pages/runs/RunTable";
import { DataTable, type Column } from "@/ui/DataTable";
import { DotBadge, STATES, type Look } from "@/ui/status";
import { Time } from "@/ui/time";

export const STATUSES: Record<string, Look> = {
  ...STATES,
  not_started: { label: t("Not started"), color: "gray" },
  once_skips: { label: t("Will be skipped"), color: "yellow" },
  deleted: { label: t("Deleted"), color: "gray" },
};

export function Status({ status, count }: { status: string; count?: number }) {
  const { label, color } = STATUSES[status];
  return <DotBadge color={color} label={count === undefined ? label : `${label} ${count}`} />;
}

const COLUMNS: Column<Schemas["BackfillView"]["runs"][number]>[] = [
  { label: t("Business date"), cell: (run) => <time>{run.business_date}</time> },
  { label: t("Scheduled"), cell: (run) => <Time at={run.scheduled_at} zone={run.timezone} /> },
  { label: t("Trigger"), width: "25%", cell: (run) => run.trigger },
  { label: t("Status"), cell: (run) => <Status status={run.once_skips ? "once_skips" : run.status} /> },
  { label: t("Run"), cell: ({ run, status }) => run && status !== "deleted" && <RunLink id={run} /> },
];

export function BackfillRuns({
  backfill: { runs, counts, left_out },
  pageSize,
}: {
  backfill: Schemas["BackfillView"];
  pageSize: number;
}) {
  const [page, setPage] = useState(1);
  return (
    <Stack gap="xs">
      {Object.keys(left_out).length > 0 && (
        <Alert
          color="yellow"
          p="xs"
          title={t("Left out, as these dates were run some other way")}
          mah={160}
          style={{ overflowY: "auto" }}
        >
          {Object.entries(left_out).map(([day, run]) => (
            <div key={day}>
              <time>{day}</time> · <RunLink id={run} />
            </div>
          ))}
        </Alert>
      )}
      <Group gap={6}>
        {Object.entries(counts).map(([status, count]) => (
          <Status key={status} status={status} count={count} />
        ))}
      </Group>
      {runs.length > 0 && (
        <DataTable
          rows={runs.slice((page - 1) * pageSize, page * pageSize)}
          columns={COLUMNS}
          keyOf={(run) => run.trigger + run.scheduled_at}
        />
      )}
      <Pagination
        size="sm"
        hideWithOnePage
        withControls={false}
        total={Math.ceil(runs.length / pageSize)}
        value={page}
        onChange={setPage}
      />
    </Stack>
  );
}
