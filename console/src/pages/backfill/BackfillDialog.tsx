import { Alert, Button, Checkbox, Divider, NativeSelect } from "@mantine/core";
import { useState } from "react";
import { api, type Schemas } from "@/api/client";
import { useAction } from "@/api/hooks";
import { t } from "@/i18n";
import { useJob } from "@/pages/job-settings/editing";
import { useIdempotencyKey } from "@/pages/runs/StartDialog";
import { FormDialog } from "@/ui/controls";
import { DateInput } from "@/ui/inputs";
import { ErrorNote } from "@/ui/states";
import { BackfillRuns } from "./BackfillRuns";

export type Asked = Schemas["BackfillRequest"];
type Props = { job: string; asked: Asked; setAsked: (asked?: Asked) => void; onStarted: (id: string) => void };

const PARALLEL = ["1", "2", "3", "5", "10", "20", "50", "100"];

function overlapInWords({ overlap, parallel }: Schemas["BackfillView"]) {
  if (overlap === "allow")
    return t("Overlap is allowed: up to {parallel} at a time, beside any live run.", { parallel });
  if (overlap === "skip")
    return t("Overlap is skip: they go one at a time. None is skipped, and a live run waits its turn.");
  if (overlap === "replace")
    return t("Overlap is replace: they go one at a time. A live run that arrives terminates the one that is going.");
  return t("Overlap is queue: they go one at a time, each after any live run.");
}

function advice(plan: Schemas["BackfillView"], starts: boolean): string[] {
  const skipped = plan.runs.filter((run) => run.once_skips).length;
  const hasDates = plan.total > 0 || Object.keys(plan.left_out).length > 0;
  if (!starts && !skipped)
    return [hasDates ? t("Every fire on these dates already has a run.") : t("No trigger fires on these dates.")];
  const once = t("The job runs once for a date, so {count} of these will be skipped.", { count: skipped });
  return [...(starts ? [overlapInWords(plan)] : []), ...(skipped ? [once] : [])];
}

/** Submitting is always a dry run, so that no key starts runs. Only the request that it showed can then be started. */
export function BackfillDialog({ job, asked, setAsked, onStarted }: Props) {
  const triggers = Object.keys(useJob(job).triggers ?? {});
  const key = useIdempotencyKey();
  const [planned, setPlanned] = useState<{ asked: Asked; view: Schemas["BackfillView"] }>();
  const plan = planned?.asked === asked ? planned.view : undefined;
  const post = (dry_run: boolean) => api.post("jobs/{job}/backfills", { path: { job }, body: { ...asked, dry_run } });
  const action = useAction(async () => ({ asked, view: await post(true) }), { inline: true, onSuccess: setPlanned });
  const start = useAction(() => post(false), { inline: true, onSuccess: ({ id }) => onStarted(id!) });
  const set = (change: Partial<Asked>) => setAsked({ ...asked, ...change });
  const count = plan?.runs.filter((run) => ["not_started", "skipped"].includes(run.status) && !run.once_skips).length;
  return (
    <FormDialog size="720px" title={t("New backfill")} submit={t("Dry run")} action={action} onClose={() => setAsked()}>
      <div className="two-columns">
        <DateInput
          required
          data-autofocus
          name="from"
          label={t("First business date")}
          value={asked.from}
          onChange={(day) => set({ from: day })}
        />
        <DateInput
          required
          name="to"
          label={t("Last business date")}
          value={asked.to}
          onChange={(day) => set({ to: day })}
        />
        <NativeSelect
          label={t("Trigger")}
          data={[{ value: "", label: t("All") }, ...triggers]}
          value={asked.trigger ?? ""}
          onChange={(event) => set({ trigger: event.target.value || undefined })}
        />
        <NativeSelect
          label={t("Runs at once")}
          data={PARALLEL}
          value={asked.parallel ?? 1}
          onChange={(event) => set({ parallel: Number(event.target.value) })}
        />
        <Checkbox
          label={t("Go on after a run fails")}
          checked={!!asked.keep_going}
          onChange={(event) => set({ keep_going: event.target.checked })}
        />
        <Checkbox
          label={t("Repeat fires that already have a run")}
          checked={!!asked.key}
          onChange={(event) => set({ key: event.target.checked ? key : undefined })}
        />
      </div>
      {asked.key && (
        <Alert color="orange" p="xs">
          {t("Work that was already done on these dates will be done again.")}
        </Alert>
      )}
      {plan && <Divider label={t("Dry run: nothing has been started")} />}
      {plan && (
        <Alert color={count ? "blue" : "yellow"} p="xs">
          {advice(plan, !!count).join(" ")}
        </Alert>
      )}
      {plan && <BackfillRuns backfill={plan} pageSize={8} />}
      <ErrorNote error={start.error} />
      {!!count && (
        <Button color="orange" loading={start.isPending} onClick={() => start.mutate()}>
          {t("Start runs: {count}", { count })}
        </Button>
      )}
    </FormDialog>
  );
}
