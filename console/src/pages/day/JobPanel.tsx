import { Anchor, Button, CloseButton, Group, Stack, Switch, Text, TextInput } from "@mantine/core";
import { useEffect, useRef, useState } from "react";
import { Link } from "wouter";
import { useGet } from "@/api/hooks";
import { t } from "@/i18n";
import { Facts } from "@/pages/runs/Facts";
import { RunLink } from "@/pages/runs/RunTable";
import { Awaited } from "@/pages/runs/Waiting";
import { useQueryParam } from "@/shell/location";
import { useCan } from "@/shell/session";
import { DotBadge } from "@/ui/status";
import { formatDuration, Time } from "@/ui/time";
import { Flags } from "./Flags";
import type { ViewProps } from "./Graph";
import { lookOf, type DayJob } from "./jobs";
import { MarkDoneButton } from "./overrides";
import { RedoButton } from "./Redo";

const MOST_NAMED = 30;

function Conditions({ run }: { run: string }) {
  const { items = [], gate } =
    useGet("runs/{id}/conditions", { path: { id: run } }, { refetchInterval: 3000 }).data ?? {};
  const unmet = items.filter(({ state }) => state !== "met").slice(0, MOST_NAMED);
  return unmet.map((item) => <Awaited key={item.name} run={run} item={item} waivable={gate === "conditions"} />);
}

function WhatIf({ job }: { job: string }) {
  const [, setWhatIf] = useQueryParam("what_if");
  const [time, setTime] = useState("");
  return (
    <form
      onSubmit={(event) => {
        event.preventDefault();
        setWhatIf(`${job}=${time}`);
      }}
    >
      <Group gap="xs" align="end" wrap="nowrap">
        <TextInput
          flex={1}
          label={t("What if its inputs come at")}
          description={t("In the job's time zone")}
          placeholder="21:00"
          required
          withAsterisk={false}
          pattern="([01]?\d|2[0-3]):[0-5]\d"
          value={time}
          onChange={(event) => setTime(event.target.value)}
        />
        <Button type="submit" variant="default">
          {t("Predict")}
        </Button>
      </Group>
    </form>
  );
}

export function JobPanel({ job, day, jobs, onSelect }: Omit<ViewProps, "selected"> & { job: DayJob; day: string }) {
  const [focused, setFocused] = useQueryParam("focus");
  const canOperate = useCan("operator");
  const { state, run } = job;
  const dated = { job: job.job, day };
  const succeeded = state === "succeeded" || state === "outdated";
  const flagged = succeeded && !!(job.outdated || job.inputs_changed);
  // On a phone the panel lies below the map, out of sight.
  const panel = useRef<HTMLElement>(null);
  useEffect(() => void panel.current!.scrollIntoView({ block: "nearest" }), []);
  const links = (names: string[]) =>
    names.length > 0 && (
      <Group gap="0 8px">
        {names.slice(0, MOST_NAMED).map((name) => (
          <Anchor key={name} component="button" ta="left" onClick={() => onSelect(name)}>
            {name}
          </Anchor>
        ))}
        {names.length > MOST_NAMED && `+${names.length - MOST_NAMED}`}
      </Group>
    );
  const downstream = jobs.filter(({ waits_for }) => waits_for.includes(job.job)).map((each) => each.job);
  return (
    <aside ref={panel} className="map-panel" aria-label={job.job}>
      <Stack gap="xs">
        <Group gap="xs">
          <Anchor component={Link} href={`/jobs/${job.job}`} fw={600} className="wraps">
            {job.job}
          </Anchor>
          <DotBadge {...lookOf(job)} />
          <CloseButton ml="auto" aria-label={t("Close")} onClick={() => onSelect("")} />
        </Group>
        <Flags of={job} succeeded={succeeded} {...dated} />
        {job.late && (
          <Text size="sm" c="red">
            {state === "succeeded" ? t("It missed its deadline.") : t("It is expected to miss its deadline.")}
          </Text>
        )}
        <Facts
          rows={[
            [t("Run"), run && <RunLink id={run} />],
            [t("Marked done"), job.marked_done],
            [t("To decide"), job.advice],
            [t("Usually takes"), job.usual_ms == null ? t("Not known yet") : formatDuration(job.usual_ms)],
            [
              state === "succeeded" ? t("Ended") : t("Expected end"),
              job.expected_end && <Time at={job.expected_end} />,
            ],
            [t("Deadline"), job.deadline && <Time at={job.deadline} />],
            [t("Held up by"), job.held_by && links([job.held_by])],
            [t("Upstream"), links(job.waits_for)],
            [t("Downstream"), links(downstream)],
          ]}
        />
        <Switch
          label={t("Show only its upstream and downstream")}
          checked={!!focused}
          onChange={() => setFocused(focused ? "" : "1")}
        />
        {canOperate && !flagged && state !== "running" && (
          <Group gap="xs">
            {(succeeded || state === "failed" || state === "terminated") && <RedoButton {...dated} />}
            {!succeeded && <MarkDoneButton {...dated} />}
          </Group>
        )}
        <WhatIf job={job.job} />
        {state === "pending" && run && <Conditions run={run} />}
      </Stack>
    </aside>
  );
}
