import { Anchor, Badge, Group } from "@mantine/core";
import { Link } from "wouter";
import type { Schemas } from "@/api/client";
import { t } from "@/i18n";
import { DataTable, noteColumn, type Column, type Selection } from "@/ui/DataTable";
import { StatusBadge } from "@/ui/status";
import { Duration, Time } from "@/ui/time";
import { gist } from "./ErrorText";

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

export function noteOf(run: Summary): string {
  if (run.waiting_for) return GATES[run.waiting_for];
  if (run.rerun_as) return t("Rerun as {run}", { run: shortId(run.rerun_as) });
  if (run.error) return gist(run.error);
  if (run.rerun_of) return t("Rerun");
  if (run.parent) return t("Called by another job");
  return run.trigger ? t("Trigger {name}", { name: run.trigger }) : "";
}

/** The status, and whether the run will stand still unless someone acts. */
export function RunStatus({ run }: { run: Summary }) {
  const running = run.status === "running";
  return (
    <Group gap={6} wrap="nowrap">
      <StatusBadge state={run.rerun_as && run.status !== "succeeded" ? "rerun" : run.status} />
      {running && run.needs_decision && <Badge color="orange">{t("Needs a decision")}</Badge>}
      {running && run.needs_person && <Badge color="grape">{t("Waits for a person")}</Badge>}
      {run.outdated && (
        <Badge color="orange" title={run.outdated}>
          {t("Outdated")}
        </Badge>
      )}
      {run.inputs_changed && (
        <Badge color="yellow" title={run.inputs_changed}>
          {t("Inputs changed")}
        </Badge>
      )}
    </Group>
  );
}

const JOB: Column<Summary> = {
  label: t("Job"),
  cell: (run) => (
    <Anchor component={Link} href={`/runs/${run.id}`} c="inherit" fw={500} tabIndex={-1}>
      {run.job}
    </Anchor>
  ),
};
const COLUMNS: Column<Summary>[] = [
  { label: t("Run"), cell: (run) => <RunLink id={run.id} /> },
  JOB,
  { label: t("Status"), cell: (run) => <RunStatus run={run} /> },
  { label: t("Business date"), cell: (run) => run.business_date },
  { label: t("Started"), cell: (run) => <Time at={run.started_at} /> },
  { label: t("Duration"), cell: (run) => <Duration from={run.started_at} to={run.ended_at} /> },
  noteColumn(t("Note"), "40%", noteOf),
];

export function RunTable({ runs, hideJob, selection }: { runs: Summary[]; hideJob?: boolean; selection?: Selection }) {
  const columns = hideJob ? COLUMNS.filter((column) => column !== JOB) : COLUMNS;
  return <DataTable rows={runs} columns={columns} keyOf={({ id }) => id} selection={selection} />;
}
