import { Group, Pagination, Stack } from "@mantine/core";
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
  deleted: { label: t("Deleted"), color: "gray" },
};

export function Status({ status, count }: { status: string; count?: number }) {
  const { label, color } = STATUSES[status];
  return <DotBadge color={color} label={count === undefined ? label : `${label} ${count}`} />;
}

const COLUMNS: Column<Schemas["BackfillView"]["runs"][number]>[] = [
  { label: t("Business date"), cell: (run) => <time>{run.business_date}</time> },
  { label: t("Scheduled"), cell: (run) => <Time at={run.scheduled_at} /> },
  { label: t("Trigger"), width: "25%", cell: (run) => run.trigger },
  { label: t("Status"), cell: (run) => <Status status={run.status} /> },
  { label: t("Run"), cell: ({ run, status }) => run && status !== "deleted" && <RunLink id={run} /> },
];

export function BackfillRuns({
  backfill: { runs, counts },
  pageSize,
}: {
  backfill: Schemas["BackfillView"];
  pageSize: number;
}) {
  const [page, setPage] = useState(1);
  return (
    <Stack gap="xs">
      <Group gap={6}>
        {Object.entries(counts).map(([status, count]) => (
          <Status key={status} status={status} count={count} />
        ))}
      </Group>
      <DataTable
        rows={runs.slice((page - 1) * pageSize, page * pageSize)}
        columns={COLUMNS}
        keyOf={(run) => run.trigger + run.scheduled_at}
      />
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
