import { api } from "@/api/client";
import { t } from "@/i18n";
import { ReasonedButton } from "@/pages/runs/dialogs";

export type DatedJob = { job: string; day: string };

/** With `accepts`, the job has a flagged success, which is taken as it is. */
export function MarkDoneButton({ job, day, accepts }: DatedJob & { accepts?: boolean }) {
  return (
    <ReasonedButton
      label={accepts ? t("Accept as it is") : t("Mark done")}
      text={
        accepts
          ? t("The run of {job} for {day} counts again, and nothing is repeated.", { job, day })
          : t("{job} counts as succeeded for {day} without running. The jobs after it go on.", { job, day })
      }
      act={(reason) => api.post("jobs/{job}/mark-done", { path: { job }, body: { business_date: day, reason } })}
    />
  );
}

export function WaiveButton({ run, name }: { run: string; name: string }) {
  return (
    <ReasonedButton
      label={t("Waive")}
      name={t("Waive {name}", { name })}
      text={t("This run stops waiting for {name}. Other runs still wait for it.", { name })}
      act={(reason) => api.post("runs/{id}/conditions/{name}/waive", { path: { id: run, name }, body: { reason } })}
    />
  );
}

export function StartDayButton({ day }: { day: string }) {
  async function start(reason: string) {
    const path = { business_date: day };
    const { refused } = await api.post("days/{business_date}/start", { path, body: { reason } });
    const causes = Object.entries(refused).map(([job, cause]) => `${job}: ${cause}`);
    if (causes.length) throw new Error(t("The rest have started, but not these: {jobs}", { jobs: causes.join("; ") }));
  }
  return (
    <ReasonedButton
      label={t("Start the day")}
      text={t("Every job that is due on {day} and has not run starts now, even if its trigger is paused.", { day })}
      act={start}
    />
  );
}
