import { Button, Flex, Group, NavLink, Paper, Progress, Stack, Text } from "@mantine/core";
import { IconHistory } from "@tabler/icons-react";
import { useState } from "react";
import { api, type Schemas } from "@/api/client";
import { useGet } from "@/api/hooks";
import { t } from "@/i18n";
import { said } from "@/sentences";
import { useJob } from "@/pages/job-settings/editing";
import { Heading } from "@/pages/job-settings/fields";
import { ErrorText } from "@/pages/runs/ErrorText";
import { useQueryParam } from "@/shell/location";
import { useCan } from "@/shell/session";
import { Confirm, NewButton } from "@/ui/controls";
import { Empty, Loaded } from "@/ui/states";
import { Time } from "@/ui/time";
import { useUnsaved } from "@/ui/unsaved";
import { BackfillDialog, type Asked } from "./BackfillDialog";
import { BackfillRuns, Status, STATUSES } from "./BackfillRuns";

const rangeOf = ({ from, to }: Schemas["BackfillSummary"]) => `${from} – ${to}`;

function Backfill({ job, id }: { job: string; id: string }) {
  const path = { job, id };
  const query = useGet("jobs/{job}/backfills/{id}", { path }, { refetchInterval: 1500 });
  const [cancelling, setCancelling] = useState(false);

  const canOperate = useCan("operator");
  return (
    <Paper component="section" aria-label={t("Progress")} withBorder p="sm" flex={1} maw={860}>
      <Loaded query={query}>
        {(backfill) => (
          <Stack gap="xs">
            <Group gap="xs" mih={30}>
              <Text fw={600}>{rangeOf(backfill)}</Text>
              <Status status={backfill.status} />
              <Text size="sm" c="dimmed">
                {t("{done} of {total} succeeded", { done: backfill.counts.succeeded ?? 0, total: backfill.total })}
              </Text>
              {canOperate && backfill.status === "running" && (
                <Button ml="auto" variant="default" onClick={() => setCancelling(true)}>
                  {t("Cancel the backfill")}
                </Button>
              )}
            </Group>
            <Progress.Root>
              {Object.entries(backfill.counts).map(
                ([status, count]) =>
                  status !== "not_started" && (
                    <Progress.Section
                      key={status}
                      aria-label={STATUSES[status].label}
                      value={(100 * count) / backfill.total}
                      color={STATUSES[status].color}
                    />
                  ),
              )}
            </Progress.Root>
            {backfill.error && (
              <ErrorText color={backfill.status === "failed" ? "red" : "gray"} text={said(backfill, "error")} />
            )}
            <BackfillRuns backfill={backfill} pageSize={50} />
          </Stack>
        )}
      </Loaded>
      {cancelling && (
        <Confirm
          title={t("Cancel the backfill")}
          text={t("Its runs that are live carry on.")}
          submit={t("Start no more runs")}
          act={() => api.post("jobs/{job}/backfills/{id}/cancel", { path })}
          onClose={() => setCancelling(false)}
        />
      )}
    </Paper>
  );
}

export default function Backfills({ job }: { job: string }) {
  const list = useGet("jobs/{job}/backfills", { path: { job } }, { refetchInterval: 2000 });
  const [picked, pick] = useQueryParam("id");
  const [asked, setAsked] = useUnsaved<Asked>(`job/${job}/backfill`);
  const canOperate = useCan("operator");
  const hasTriggers = Object.keys(useJob(job).triggers ?? {}).length > 0;
  function show(id: string) {
    setAsked(undefined);
    pick(id);
  }
  return (
    <div className="page-body">
      <Heading
        title={t("Backfill")}
        hint={t("Start the runs that the triggers would have started on past business dates.")}
      >
        {canOperate && (
          <NewButton disabled={!hasTriggers} onClick={() => setAsked({ from: "", to: "" })}>
            {t("New backfill")}
          </NewButton>
        )}
      </Heading>
      <Loaded query={list}>
        {({ items }) => {
          if (!items.length)
            return (
              <Empty
                icon={IconHistory}
                title={t("No backfills")}
                hint={hasTriggers ? undefined : t("A backfill follows a trigger. Add one, paused if it must not fire.")}
              />
            );
          const id = picked || items[0].id!;
          return (
            <Flex gap="md" align={{ md: "start" }} direction={{ base: "column", md: "row" }}>
              <Stack gap={2} w={{ md: 350 }} mah={{ base: 200, md: "none" }} flex="none" style={{ overflowY: "auto" }}>
                {items.map((item) => (
                  <NavLink
                    key={item.id}
                    component="button"
                    bdrs={6}
                    flex="none"
                    active={item.id === id}
                    label={rangeOf(item)}
                    description={
                      <>
                        <Time at={item.created_at} /> · {item.started_by}
                      </>
                    }
                    rightSection={<Status status={item.status} />}
                    onClick={() => pick(item.id)}
                  />
                ))}
              </Stack>
              <Backfill key={id} job={job} id={id} />
            </Flex>
          );
        }}
      </Loaded>
      {canOperate && asked && <BackfillDialog job={job} asked={asked} setAsked={setAsked} onStarted={show} />}
    </div>
  );
}
