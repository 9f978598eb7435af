import { Alert, Button, Code, Group, Paper, Radio, Stack, Text } from "@mantine/core";
import { IconCalendarTime } from "@tabler/icons-react";
import { useState } from "react";
import { api, type Schemas } from "@/api/client";
import { useAction, useGet } from "@/api/hooks";
import { language, t } from "@/i18n";
import { said } from "@/sentences";
import { useJob } from "@/pages/job-settings/editing";
import { AddEntry, EntryActions, useEntries, type Entries } from "@/pages/job-settings/entries";
import { Heading } from "@/pages/job-settings/fields";
import { useCan } from "@/shell/session";
import { FormDialog } from "@/ui/controls";
import { DataTable, type Column } from "@/ui/DataTable";
import { optionsOf } from "@/ui/inputs";
import { Empty, Loaded } from "@/ui/states";
import { DotBadge, type Look } from "@/ui/status";
import { Time } from "@/ui/time";
import { Month, NextFires } from "./Preview";
import { BLANK, CATCH_UPS, KINDS, TriggerDialog } from "./TriggerDialog";

type View = Schemas["TriggerView"];

const STATES: Record<View["state"], Look> = {
  active: { label: t("Armed"), color: "teal" },
  paused: { label: t("Paused"), color: "yellow" },
  disabled: { label: t("Disabled"), color: "gray" },
  unpublished: { label: t("Not published"), color: "yellow" },
  finished: { label: t("No fires left"), color: "gray" },
  beyond_calendar: { label: t("Beyond the calendar"), color: "red" },
  broken: { label: t("Broken"), color: "red" },
};

function ResumeDialog({ job, name, onClose }: { job: string; name: string; onClose: () => void }) {
  const [catchUp, setCatchUp] = useState("skip");
  const body = { catch_up: catchUp } as Schemas["ResumeRequest"];
  const resume = useAction(() => api.post("jobs/{job}/triggers/{name}/resume", { path: { job, name }, body }), {
    inline: true,
    onSuccess: onClose,
  });
  return (
    <FormDialog title={t("Trigger {name}", { name })} submit={t("Resume firing")} action={resume} onClose={onClose}>
      <Radio.Group label={t("The fires that fell in the pause")} value={catchUp} onChange={setCatchUp}>
        <Stack gap={8} mt={4}>
          {optionsOf(CATCH_UPS).map((option) => (
            <Radio key={option.value} {...option} />
          ))}
        </Stack>
      </Radio.Group>
    </FormDialog>
  );
}

const MISSES: Column<View["misses"][number]>[] = [
  {
    label: t("Recent misses"),
    cell: ({ first, last, count }) => (
      <>
        <Time at={first} />
        {count > 1 && (
          <>
            {" "}
            – <Time at={last} />
          </>
        )}
      </>
    ),
  },
  { label: t("Missed"), cell: (miss) => miss.count },
  { label: t("Started late"), cell: (miss) => miss.caught_up },
  { label: t("Reason"), width: "40%", cell: (miss) => said(miss, "reason") },
];

function TriggerCard({ entries, view }: { entries: Entries<"triggers">; view: View }) {
  const { job, name, trigger, state, next } = view;
  const { timezone, day_starts } = useJob(job);
  const canOperate = useCan("operator");
  const [resuming, setResuming] = useState(false);
  const pause = useAction(() => api.post("jobs/{job}/triggers/{name}/pause", { path: { job, name } }));
  const problem = view.warning ? said(view, "warning") : state !== "paused" && said(view, "reason");
  return (
    <Paper component="section" aria-label={name} withBorder p="sm" className="trigger-columns" display="grid">
      <Stack gap="xs">
        <Group gap="xs">
          <Text fw={600} className="wraps">
            {name}
          </Text>
          <DotBadge {...STATES[state]} />
          <Group gap={6} ml="auto">
            {canOperate &&
              (state === "paused" ? (
                <Button variant="default" onClick={() => setResuming(true)}>
                  {t("Resume firing")}
                </Button>
              ) : (
                <Button variant="default" loading={pause.isPending} onClick={() => pause.mutate()}>
                  {t("Pause")}
                </Button>
              ))}
            <EntryActions entries={entries} name={name} />
          </Group>
        </Group>
        <Text className="wraps">{view.description?.[language]}</Text>
        <Text size="sm" c="dimmed" className="wraps">
          {KINDS[trigger.type]} {trigger.type === "cron" && <Code>{trigger.expression}</Code>}
        </Text>
        {problem && (
          <Alert color="yellow" p="xs" className="wraps">
            {problem}
          </Alert>
        )}
        {next.length > 0 && (
          <div>
            <Text fz={12} c="dimmed">
              {t("Next fires")}
            </Text>
            <NextFires times={next} />
          </div>
        )}
        {view.misses.length > 0 && <DataTable rows={view.misses} columns={MISSES} keyOf={({ first }) => first} />}
      </Stack>
      {next.length > 0 && <Month planned={{ trigger, timezone, day_starts }} from={next[0]} />}
      {resuming && <ResumeDialog job={job} name={name} onClose={() => setResuming(false)} />}
    </Paper>
  );
}

export default function Triggers({ job }: { job: string }) {
  const entries = useEntries(job, "triggers");
  const views = useGet("jobs/{job}/triggers", { path: { job } }, { refetchInterval: 5000 });
  return (
    <div className="page-body">
      <Heading title={t("Triggers")} hint={t("Each one starts the job by the clock, by a calendar or for a message.")}>
        <AddEntry entries={entries} label={t("New trigger")} blank={BLANK} />
      </Heading>
      <Loaded query={views}>
        {({ items }) =>
          items.length ? (
            items.map((view) => <TriggerCard key={view.name} entries={entries} view={view} />)
          ) : (
            <Empty
              icon={IconCalendarTime}
              title={t("No triggers")}
              hint={t("This job runs only when someone or something starts it.")}
            />
          )
        }
      </Loaded>
      {entries.draft && <TriggerDialog entries={entries} />}
    </div>
  );
}
