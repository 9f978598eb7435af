import { Alert, Badge, Button, Code, Group, Paper, Radio, Stack, Table, Text } from "@mantine/core";
import { IconCalendarTime } from "@tabler/icons-react";
import { useState } from "react";
import { api, type Schemas } from "@/api/client";
import { useAction, useGet } from "@/api/hooks";
import { language, t } from "@/i18n";
import { useJob } from "@/pages/job-settings/editing";
import { AddEntry, EntryActions, useEntries, type Entries } from "@/pages/job-settings/entries";
import { Heading, optionsOf } from "@/pages/job-settings/fields";
import { useCan } from "@/shell/session";
import { FormDialog } from "@/ui/controls";
import { Empty, Loaded } from "@/ui/states";
import { Time } from "@/ui/time";
import { Month, NextFires } from "./Preview";
import { BLANK, CATCH_UPS, KINDS, TriggerDialog } from "./TriggerDialog";

type View = Schemas["TriggerView"];

const STATES: Record<View["state"], { label: string; color: string }> = {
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

function Misses({ misses }: { misses: View["misses"] }) {
  return (
    <Table horizontalSpacing={6} verticalSpacing={4}>
      <Table.Thead>
        <Table.Tr>
          <Table.Th>{t("Recent misses")}</Table.Th>
          <Table.Th>{t("Missed")}</Table.Th>
          <Table.Th>{t("Started late")}</Table.Th>
          <Table.Th>{t("Reason")}</Table.Th>
        </Table.Tr>
      </Table.Thead>
      <Table.Tbody>
        {misses.map((miss) => (
          <Table.Tr key={miss.first}>
            <Table.Td>
              <Time at={miss.first} />
              {miss.count > 1 && (
                <>
                  {" "}
                  – <Time at={miss.last} />
                </>
              )}
            </Table.Td>
            <Table.Td>{miss.count}</Table.Td>
            <Table.Td>{miss.caught_up}</Table.Td>
            <Table.Td className="wraps">{t(miss.reason)}</Table.Td>
          </Table.Tr>
        ))}
      </Table.Tbody>
    </Table>
  );
}

function TriggerCard({ entries, view }: { entries: Entries<"triggers">; view: View }) {
  const { job, name, trigger, state, next } = view;
  const zone = useJob(job).timezone;
  const canOperate = useCan("operator");
  const [resuming, setResuming] = useState(false);
  const pause = useAction(() => api.post("jobs/{job}/triggers/{name}/pause", { path: { job, name } }));
  const problem = view.warning ?? (state !== "paused" && view.reason);
  return (
    <Paper
      component="section"
      aria-label={name}
      withBorder
      p="sm"

      className="trigger-columns"
      display="grid"
    >
      <Stack gap="xs">
        <Group gap="xs">
          <Text fw={600} className="wraps">
            {name}
          </Text>
          <Badge color={STATES[state].color} leftSection={<span className="dot" />}>
            {STATES[state].label}
          </Badge>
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
            {t(problem)}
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
        {view.misses.length > 0 && <Misses misses={view.misses} />}
      </Stack>
      {next.length > 0 && <Month trigger={{ ...trigger, timezone: trigger.timezone || zone }} from={next[0]} />}
      {resuming && <ResumeDialog job={job} name={name} onClose={() => setResuming(false)} />}
    </Paper>
  );
}

export default function Triggers({ job }: { job: string }) {
  const entries = useEntries(job, "triggers");
  const views = useGet("jobs/{job}/triggers", { path: { job } }, { refetchInterval: 5000 });
  return (
    <div className="page-body">
      <Heading title={t("Triggers")} hint={t("Each one starts the job by the clock or by a calendar.")}>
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
