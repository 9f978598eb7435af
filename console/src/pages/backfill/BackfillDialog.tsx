import { Alert, Checkbox, Divider, NativeSelect } from "@mantine/core";
import { useState } from "react";
import { api, type Schemas } from "@/api/client";
import { useAction } from "@/api/hooks";
import { t } from "@/i18n";
import { useJob } from "@/pages/job-settings/editing";
import { useIdempotencyKey } from "@/pages/runs/StartDialog";
import { FormDialog } from "@/ui/controls";
import { DateInput } from "@/ui/inputs";
import { BackfillRuns } from "./BackfillRuns";

export type Asked = Schemas["BackfillRequest"];
type Props = { job: string; asked: Asked; setAsked: (asked?: Asked) => void; onStarted: (id: string) => void };

const PARALLEL = ["1", "2", "3", "5", "10", "20", "50", "100"];

/** The first submission is a dry run. Only the request that it showed can then be started. */
export function BackfillDialog({ job, asked, setAsked, onStarted }: Props) {
  const triggers = Object.keys(useJob(job).triggers ?? {});
  const key = useIdempotencyKey();
  const [planned, setPlanned] = useState<{ asked: Asked; view: Schemas["BackfillView"] }>();
  const plan = planned?.asked === asked ? planned.view : undefined;
  const action = useAction(
    async () => ({
      asked,
      view: await api.post("jobs/{job}/backfills", { path: { job }, body: { ...asked, dry_run: !plan } }),
    }),
    { inline: true, onSuccess: (result) => (result.view.id ? onStarted(result.view.id) : setPlanned(result)) },
  );
  const set = (change: Partial<Asked>) => setAsked({ ...asked, ...change });
  const count = plan?.counts.not_started ?? 0;
  return (
    <FormDialog
      size="720px"
      title={t("New backfill")}
      submit={plan ? t("Start runs: {count}", { count }) : t("Dry run")}
      action={action}
      disabled={plan && !count}
      onClose={() => setAsked()}
    >
      <div className="two-columns">
        <DateInput
          required
          data-autofocus
          label={t("First business date")}
          value={asked.from}
          onChange={(day) => set({ from: day })}
        />
        <DateInput required label={t("Last business date")} value={asked.to} onChange={(day) => set({ to: day })} />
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
      {plan && !count && (
        <Alert color="yellow" p="xs">
          {plan.total ? t("Every fire on these dates already has a run.") : t("No trigger fires on these dates.")}
        </Alert>
      )}
      {plan && plan.total > 0 && <BackfillRuns backfill={plan} pageSize={8} />}
    </FormDialog>
  );
}
