import { Anchor, Badge, Group, Table, Text } from "@mantine/core";
import { Link } from "wouter";
import type { Schemas } from "@/api/client";
import { t } from "@/i18n";
import { StatusBadge } from "@/ui/status";
import { Duration, Time } from "@/ui/time";

type Summary = Schemas["RunSummary"];

export const GATES: Record<NonNullable<Summary["waiting_for"]>, string> = {
  start_time: t("Waiting for its start time"),
  parameters: t("Waiting for its parameters"),
  conditions: t("Waiting for its conditions"),
  place: t("Waiting for an earlier run to end"),
};

export const shortId = (id: string) => id.slice(-8);

export function RunLink({ id }: { id: string }) {
  return (
    <Anchor component={Link} href={`/runs/${id}`} title={id}>
      <span className="mono">{shortId(id)}</span>
    </Anchor>
  );
}

function noteOf(run: Summary): string {
  if (run.waiting_for) return GATES[run.waiting_for];
  if (run.error) return run.error;
  if (run.rerun_of) return t("Rerun");
  if (run.parent) return t("Called by another job");
  return run.trigger ? t("Trigger {name}", { name: run.trigger }) : "";
}

export function RunTable({ runs, hideJob }: { runs: Summary[]; hideJob?: boolean }) {
  return (
    <Table style={{ whiteSpace: "nowrap" }}>
      <Table.Thead>
        <Table.Tr>
          <Table.Th>{t("Run")}</Table.Th>
          {!hideJob && <Table.Th>{t("Job")}</Table.Th>}
          <Table.Th>{t("Status")}</Table.Th>
          <Table.Th>{t("Business date")}</Table.Th>
          <Table.Th>{t("Started")}</Table.Th>
          <Table.Th>{t("Duration")}</Table.Th>
          <Table.Th w="40%">{t("Note")}</Table.Th>
        </Table.Tr>
      </Table.Thead>
      <Table.Tbody>
        {runs.map((run) => (
          <Table.Tr key={run.id}>
            <Table.Td>
              <RunLink id={run.id} />
            </Table.Td>
            {!hideJob && (
              <Table.Td>
                <Anchor component={Link} href={`/runs/${run.id}`} c="inherit" fw={500} tabIndex={-1}>
                  {run.job}
                </Anchor>
              </Table.Td>
            )}
            <Table.Td>
              <Group gap={6} wrap="nowrap">
                <StatusBadge state={run.status} />
                {run.needs_decision && run.status === "running" && (
                  <Badge color="orange">{t("Needs a decision")}</Badge>
                )}
              </Group>
            </Table.Td>
            <Table.Td>{run.business_date}</Table.Td>
            <Table.Td>
              <Time at={run.started_at} />
            </Table.Td>
            <Table.Td>
              <Duration from={run.started_at} to={run.ended_at} />
            </Table.Td>
            <Table.Td maw={0}>
              <Text size="sm" c="dimmed" truncate title={noteOf(run)}>
                {noteOf(run)}
              </Text>
            </Table.Td>
          </Table.Tr>
        ))}
      </Table.Tbody>
    </Table>
  );
}
