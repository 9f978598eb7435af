import { Anchor } from "@mantine/core";
import type { ReactNode } from "react";
import { Link } from "wouter";
import type { Schemas } from "@/api/client";
import { useGet } from "@/api/hooks";
import { t } from "@/i18n";
import { said } from "@/sentences";
import { alertHref } from "@/pages/alerts/alerts";
import { GATES, noteOf } from "@/pages/runs/RunTable";
import { Duration, Time } from "@/ui/time";
import { Panel } from "./Panel";

type Run = Schemas["RunSummary"];

/** The most urgent first. `status` is the filter that lists all of them among the runs. */
export const GROUPS = {
  decision: { label: t("Needs a decision"), color: "orange", status: "failed" },
  person: { label: t("Waits for a person"), color: "grape", status: "running" },
  failed: { label: t("Failed"), color: "red", status: "failed" },
  late: { label: t("Late"), color: "pink", status: "" },
  missed: { label: t("Missed fires"), color: "orange", status: "" },
  outdated: { label: t("Outdated"), color: "orange", status: "succeeded" },
  terminated: { label: t("Terminated"), color: "gray", status: "terminated" },
  waiting: { label: t("Waiting"), color: "yellow", status: "pending" },
  running: { label: t("Running"), color: "blue", status: "running" },
  expected: { label: t("Expected"), color: "indigo", status: "" },
  succeeded: { label: t("Succeeded"), color: "teal", status: "succeeded" },
  rerun: { label: t("Superseded"), color: "gray", status: "all" },
};
export type GroupName = keyof typeof GROUPS;

/** Each explanation costs a request, so only the first rows have one. */
const MOST_EXPLAINED = 12;

interface RowProps {
  href: string;
  job: string;
  /** Its business date, where that is not the page's. */
  day?: string;
  at: string | null;
  zone?: string;
  end?: ReactNode;
  children: ReactNode;
}

function Row({ href, job, day, at, zone, end, children }: RowProps) {
  return (
    <Link href={href} className="day-row">
      <span className="day-row-job">
        <b title={job}>{job}</b>
        {day && <small>{t("For {day}", { day })}</small>}
      </span>
      <span className="day-row-note">{children}</span>
      <span>{end}</span>
      <Time at={at} zone={zone} />
    </Link>
  );
}

function Awaited({ run }: { run: Run }) {
  const items = useGet("runs/{id}/conditions", { path: { id: run.id } }, { refetchInterval: 5000 }).data?.items ?? [];
  const unmet = items.filter(({ state }) => state !== "met");
  if (!unmet.length) return run.waiting_for && GATES[run.waiting_for];
  return unmet.map((item) => (
    <div key={item.name} title={said(item, "seen")}>
      {item.name}: {item.state === "error" ? `${t("Error")} · ${said(item, "seen")}` : said(item, "waiting_for")}
    </div>
  ));
}

function explanation(run: Run, group: GroupName, inFull: boolean): ReactNode {
  if (inFull && run.waiting_for === "conditions") return <Awaited run={run} />;
  if (group === "outdated") return run.outdated;
  if (group === "decision") return t("A node has failed, or its outcome is unknown");
  return group === "person" ? t("A node is held, or waits for an approval") : noteOf(run);
}

function rowsOf(name: GroupName, overview: Schemas["Overview"]) {
  const ifOther = (day: string) => (day === overview.business_date ? undefined : day);
  const ofFire = (fire: Schemas["MissedFire"] | Schemas["ExpectedJob"]) => ({
    href: `/jobs/${fire.job}/triggers`,
    job: fire.job,
    day: ifOther(fire.business_date),
    at: fire.scheduled_at,
    zone: fire.timezone,
  });
  if (name === "late")
    return overview.late.map((alert) => (
      <Row
        key={alert.id}
        href={alertHref(alert)}
        job={alert.job}
        day={ifOther(alert.key.slice(0, 10))}
        at={alert.raised_at}
      >
        {alert.text}
      </Row>
    ));
  if (name === "missed")
    return overview.missed.map((fire, index) => (
      <Row key={index} {...ofFire(fire)}>
        {t("Trigger {name}", { name: fire.trigger })} · {said(fire, "reason")}
      </Row>
    ));
  if (name === "expected")
    return overview.expected.map((fire) => (
      <Row key={fire.job} {...ofFire(fire)}>
        {t("Trigger {name}", { name: fire.trigger })}
        {fire.deadline && ` · ${t("Due by {deadline}", { deadline: `${fire.deadline} ${fire.job_timezone}` })}`}
      </Row>
    ));
  return overview.runs[name].map((run, index) => (
    <Row
      key={run.id}
      href={`/runs/${run.id}`}
      job={run.job}
      day={ifOther(run.business_date)}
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
  isNow,
  onMore,
}: {
  name: GroupName;
  overview: Schemas["Overview"];
  /** The present has runs of several dates. */
  isNow: boolean;
  onMore?: () => void;
}) {
  const { label, status } = GROUPS[name];
  const rows = rowsOf(name, overview);
  const [count, day] = [overview.counts[name], overview.business_date];
  const all = t("All {count}", { count: count.toLocaleString("en") });
  const elsewhere = status
    ? `/runs?status=${status === "all" ? "" : status}${isNow ? "" : `&business_date=${day}`}`
    : name === "expected"
      ? `/forecast?date=${day}`
      : "/alerts";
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
