import type { Schemas } from "@/api/client";
import { t } from "@/i18n";
import { STATES, type Look } from "@/ui/status";

export type DayJob = Schemas["DayJob"];

export const JOB_STATES: Record<DayJob["state"], Look> = {
  ...STATES,
  expected: { label: t("Expected"), color: "gray" },
  outdated: { label: t("Outdated"), color: "orange" },
};

export const lookOf = (job: DayJob) =>
  job.marked_done && job.state === "succeeded" && !job.run ? STATES.by_hand : JOB_STATES[job.state];

export const projectOf = (job: DayJob) => job.project ?? "root";

const URGENCY = ["failed", "terminated", "outdated", "running", "pending", "expected", "skipped", "succeeded"];

/** Lower needs a look sooner. */
export const urgencyOf = (job: DayJob) => URGENCY.indexOf(job.state);

/** The job, all that it waits for and all that waits for it, however far away. */
export function lineage(jobs: DayJob[], name: string): DayJob[] {
  const [above, below] = [new Set([name]), new Set([name])];
  for (const job of jobs) if (job.waits_for.some((other) => below.has(other))) below.add(job.job);
  for (const job of [...jobs].reverse()) if (above.has(job.job)) job.waits_for.forEach((other) => above.add(other));
  return jobs.filter(({ job }) => above.has(job) || below.has(job));
}

/** At most `most`, in their order: the selected job, trouble, the critical path, and then the least settled. */
export function mostTelling(jobs: DayJob[], most: number, selected: string): DayJob[] {
  if (jobs.length <= most) return jobs;
  const rank = (job: DayJob) =>
    job.job === selected ? -1 : Math.min(urgencyOf(job), job.critical || job.inputs_changed ? 2.5 : Infinity);
  const ranked = jobs.map((job) => ({ job, rank: rank(job) })).sort((one, other) => one.rank - other.rank);
  const kept = new Set(ranked.slice(0, most).map(({ job }) => job));
  return jobs.filter((job) => kept.has(job));
}
