import { Button, Group, Spoiler, Table, Text } from "@mantine/core";
import { IconPencil } from "@tabler/icons-react";
import { useState } from "react";
import { useGet } from "@/api/hooks";
import { toJson } from "@/api/json";
import { t } from "@/i18n";
import { useCan } from "@/shell/session";
import { IconButton } from "@/ui/controls";
import { labelOf } from "@/ui/schema";
import { Empty } from "@/ui/states";
import { StatusBadge } from "@/ui/status";
import { Time } from "@/ui/time";
import { VariableDialog } from "./dialogs";
import { ACTIONS } from "./NodePanel";
import { canChange, nameOf, type Run } from "./run";
import { RunLink, RunTable } from "./RunTable";

const MOST_CHARACTERS = 100_000;
const MOST_CHILDREN = 500;

export function Variables({ run }: { run: Run }) {
  const editable = useCan("operator") && canChange(run);
  const [editing, setEditing] = useState<string>();
  const entries = Object.entries(run.variables);
  return (
    <div className="scrolls">
      {!entries.length && <Empty title={t("No variables")} />}
      <Table>
        <Table.Tbody>
          {entries.map(([name, value]) => {
            const json = toJson(value, 2);
            return (
              <Table.Tr key={name} style={{ verticalAlign: "top" }}>
                <Table.Td w={220} className="mono wraps">
                  {name}
                </Table.Td>
                <Table.Td className="mono wraps">
                  <Spoiler maxHeight={76} showLabel={t("Show more")} hideLabel={t("Show less")}>
                    {json.length > MOST_CHARACTERS ? `${json.slice(0, MOST_CHARACTERS)}…` : json}
                  </Spoiler>
                </Table.Td>
                {editable && (
                  <Table.Td w={50} py={2}>
                    <IconButton
                      label={t("Change {name}", { name })}
                      icon={IconPencil}
                      onClick={() => setEditing(name)}
                    />
                  </Table.Td>
                )}
              </Table.Tr>
            );
          })}
        </Table.Tbody>
      </Table>
      {editable && (
        <Button variant="default" m="sm" onClick={() => setEditing("")}>
          {t("Set a variable")}
        </Button>
      )}
      {editing !== undefined && <VariableDialog run={run} name={editing} onClose={() => setEditing(undefined)} />}
    </div>
  );
}

export function Related({ run }: { run: Run }) {
  const reruns = useGet("runs", { query: { rerun_of: run.id } }, { refetchInterval: 3000 }).data?.items ?? [];
  const calls = run.nodes.filter(({ child }) => child);
  if (!calls.length && !reruns.length) return <Empty title={t("No child runs or reruns")} />;
  return (
    <div className="scrolls">
      {calls.length > 0 && (
        <Text size="sm" fw={600} p="sm" pb={4}>
          {t("Child runs")} · {calls.length}
        </Text>
      )}
      {calls.slice(0, MOST_CHILDREN).map((visit) => (
        <Group key={visit.visit} px="sm" py={4} fz="sm">
          <RunLink id={visit.child!} />
          <StatusBadge state={visit.state} />
          {nameOf(visit)}
        </Group>
      ))}
      {calls.length > MOST_CHILDREN && (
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

export function History({ run }: { run: Run }) {
  if (!run.actions.length) return <Empty title={t("No one has intervened")} />;
  return (
    <div className="scrolls">
      <Table
        data={{
          head: [t("Time"), t("User"), t("Action"), t("Node"), t("Reason")],
          body: run.actions.map(({ at, user, action, node, reason }) => [
            <Time at={at} />,
            user,
            ACTIONS[action as keyof typeof ACTIONS] ?? labelOf(action),
            node,
            <span className="wraps">{reason}</span>,
          ]),
        }}
      />
    </div>
  );
}
