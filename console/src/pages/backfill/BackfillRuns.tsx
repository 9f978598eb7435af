import { Badge, Group, Pagination, Stack, Table } from "@mantine/core";
import { useState } from "react";
import type { Schemas } from "@/api/client";
import { t } from "@/i18n";
import { RunLink } from "@/pages/runs/RunTable";
import { STATES } from "@/ui/status";
import { Time } from "@/ui/time";

export const STATUSES: Record<string, { label: string; color: string }> = {
  ...STATES,
  not_started: { label: t("Not started"), color: "gray" },
  deleted: { label: t("Deleted"), color: "gray" },
};

export function Status({ status, count }: { status: string; count?: number }) {
  return (
    <Badge color={STATUSES[status].color} leftSection={<span className="dot" />}>
      {STATUSES[status].label} {count}
    </Badge>
  );
}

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
      <Table verticalSpacing={4}>
        <Table.Thead>
          <Table.Tr>
            <Table.Th>{t("Business date")}</Table.Th>
            <Table.Th>{t("Scheduled")}</Table.Th>
            <Table.Th>{t("Trigger")}</Table.Th>
            <Table.Th>{t("Status")}</Table.Th>
            <Table.Th>{t("Run")}</Table.Th>
          </Table.Tr>
        </Table.Thead>
        <Table.Tbody>
          {runs.slice((page - 1) * pageSize, page * pageSize).map((run) => (
            <Table.Tr key={run.trigger + run.scheduled_at}>
              <Table.Td>
                <time>{run.business_date}</time>
              </Table.Td>
              <Table.Td>
                <Time at={run.scheduled_at} />
              </Table.Td>
              <Table.Td className="wraps">{run.trigger}</Table.Td>
              <Table.Td>
                <Status status={run.status} />
              </Table.Td>
              <Table.Td>{run.run && run.status !== "deleted" ? <RunLink id={run.run} /> : "–"}</Table.Td>
            </Table.Tr>
          ))}
        </Table.Tbody>
      </Table>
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
