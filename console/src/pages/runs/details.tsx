import { Group, Text } from "@mantine/core";
import { useGet } from "@/api/hooks";
import { t } from "@/i18n";
import { DataTable, type Column } from "@/ui/DataTable";
import { Empty } from "@/ui/states";
import { StatusBadge } from "@/ui/status";
import { Time } from "@/ui/time";
import { actionLabel, nameOf, stateOf, type Run } from "./run";
import { RunLink, RunTable } from "./RunTable";

const MOST_CHILDREN = 500;

export function Related({ run }: { run: Run }) {
  const reruns = useGet("runs", { query: { rerun_of: run.id } }, { refetchInterval: 3000 }).data?.items ?? [];
  const calls = run.nodes.filter(({ child }) => child);
  if (!calls.length && !reruns.length) return <Empty title={t("No child runs or reruns")} />;
  return (
    <div className="scrolls">
      {calls.length > 0 && (
        <Text size="sm" fw={600} p="sm" pb={4}>
          {t("Child runs")} · {run.visit_counts ? run.children.length : calls.length}
        </Text>
      )}
      {calls.slice(0, MOST_CHILDREN).map((visit) => (
        <Group key={visit.visit} px="sm" py={4} fz="sm">
          <RunLink id={visit.child!} />
          <StatusBadge state={stateOf(visit)} />
          {nameOf(visit)}
        </Group>
      ))}
      {(calls.length > MOST_CHILDREN || (run.visit_counts && calls.length < run.children.length)) && (
        <Text size="sm" c="dimmed" p="sm">
          {t("The timeline lists the rest.")}
        </Text>
      )}
      {reruns.length > 0 && (
        <>
          <Text size="sm" fw={600} p="sm" pb={0}>
            {t("Reruns")}
          </Text>
          <RunTable runs={reruns} hideJob />
        </>
      )}
    </div>
  );
}

const INTERVENTIONS: Column<Run["actions"][number]>[] = [
  { label: t("Time"), cell: ({ at }) => <Time at={at} /> },
  { label: t("User"), cell: ({ user }) => user },
  { label: t("Action"), cell: ({ action }) => actionLabel(action) },
  { label: t("Node"), cell: ({ node }) => node },
  { label: t("Reason"), width: "45%", cell: ({ reason }) => reason },
];

export function History({ run }: { run: Run }) {
  if (!run.actions.length) return <Empty title={t("No one has intervened")} />;
  return (
    <div className="scrolls">
      <DataTable rows={run.actions} columns={INTERVENTIONS} keyOf={(_, index) => index} />
    </div>
  );
}
