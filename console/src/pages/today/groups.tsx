import { Anchor } from "@mantine/core";
import type { ReactNode } from "react";
import { Link } from "wouter";
import type { Schemas } from "@/api/client";
import { useGet } from "@/api/hooks";
import { t } from "@/i18n";
import { translated } from "@/sentences";
import { alertHref } from "@/pages/alerts/alerts";
import { GATES, noteOf } from "@/pages/runs/RunTable";
import { Duration, Time } from "@/ui/time";
import { Panel } from "./Panel";

type Run = Schemas["RunSummary"];

/** The most urgent first. `status` is the filter that lists all of them among the runs. */
export const GROUPS = {
  decision: { label: t("Needs a decision"), color: "orange", status: "running" },
  person: { label: t("Waits for a person"), color: "grape", status: "running" },
  failed: { label: t("Failed"), color: "red", status: "failed" },
  late: { label: t("Late"), color: "pink", status: "" },
  waiting: { label: t("Waiting"), color: "yellow", status: "pending" },
  running: { label: t("Running"), color: "blue", status: "running" },
  expected: { label: t("Expected"), color: "indigo", status: "" },
  succeeded: { label: t("Succeeded"), color: "teal", status: "succeeded" },
};
export type GroupName = keyof typeof GROUPS;

/** Each explanation costs a request, so only the first rows have one. */
const MOST_EXPLAINED = 12;

function Row({
  href,
  job,
  at,
  end,
  children,
}: {
  href: string;
  job: string;
  at: string | null;
  end?: ReactNode;
  children: ReactNode;
}) {
  return (
    <Link href={href} className="day-row">
      <b title={job}>{job}</b>
      <span className="day-row-note">{children}</span>
      <span>{end}</span>
      <Time at={at} />
    </Link>
  );
}

function Awaited({ run }: { run: Run }) {
  const items = useGet("runs/{id}/conditions", { path: { id: run.id } }, { refetchInterval: 5000 }).data?.items ?? [];
  const unmet = items.filter(({ state }) => state !== "met");
  if (!unmet.length) return run.waiting_for && GATES[run.waiting_for];
  return unmet.map(({ name, waiting_for, state, seen }) => (
    <div key={name} title={seen}>
      {name}: {state === "error" ? `${t("Error")} · ${translated(seen)}` : translated(waiting_for)}
    </div>
  ));
}

function explanation(run: Run, group: GroupName, inFull: boolean): ReactNode {
  if (inFull && run.waiting_for === "conditions") return <Awaited run={run} />;
  if (group === "decision") return t("A node has failed, or its outcome is unknown");
  return group === "person" ? t("A node is held, or waits for an approval") : noteOf(run);
}

function rowsOf(name: GroupName, overview: Schemas["Overview"]) {
  if (name === "late")
    return overview.late.map((alert) => (
      <Row key={alert.id} href={alertHref(alert)} job={alert.job} at={alert.raised_at}>
        {alert.text}
      </Row>
    ));
  if (name === "expected") {
    return overview.expected.map(({ job, trigger, scheduled_at, deadline }) => (
      <Row
        key={job}
        href={`/jobs/${job}/triggers`}
        job={job}
        at={scheduled_at}
        end={deadline && t("Due by {deadline}", { deadline })}
      >
        {t("Trigger {name}", { name: trigger })}
      </Row>
    ));
  }
  return overview.runs[name].map((run, index) => (
    <Row
      key={run.id}
      href={`/runs/${run.id}`}
      job={run.job}
      at={run.started_at ?? run.scheduled_at ?? run.created_at}
      end={run.started_at && <Duration from={run.started_at} to={run.ended_at} />}
    >
      {explanation(run, name, index < MOST_EXPLAINED)}
    </Row>
  ));
}

export function GroupList({
  name,
  overview,
  onMore,
}: {
  name: GroupName;
  overview: Schemas["Overview"];
  onMore?: () => void;
}) {
  const { label, status } = GROUPS[name];
  const rows = rowsOf(name, overview);
  const [count, day] = [overview.counts[name], overview.business_date];
  const all = t("All {count}", { count: count.toLocaleString("en") });
  const elsewhere = status
    ? `/runs?status=${status}&business_date=${day}`
    : name === "late"
      ? "/alerts"
      : `/forecast?date=${day}`;
  const more = onMore ? (
    <Anchor component="button" onClick={onMore}>
      {all}
    </Anchor>
  ) : (
    <Anchor component={Link} href={elsewhere}>
      {all}
    </Anchor>
  );
  return (
    <Panel title={label} beside={count > rows.length && more}>
      {rows}
    </Panel>
  );
}
