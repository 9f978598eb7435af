import { Alert, Group, Paper, Select, Stack, Text } from "@mantine/core";
import { IconX } from "@tabler/icons-react";
import { valueInWords } from "@/api/json";
import { t } from "@/i18n";
import { said } from "@/sentences";
import { useCan } from "@/shell/session";
import { IconButton } from "@/ui/controls";
import { labelOf } from "@/ui/schema";
import { STATES, StatusBadge } from "@/ui/status";
import { Duration, Time } from "@/ui/time";
import { ErrorText } from "./ErrorText";
import { Facts } from "./Facts";
import { HoldNote } from "./HoldNote";
import { Recovery } from "./Recovery";
import { nameOf, stateOf, type Run, type Visit } from "./run";
import type { Picked } from "./RunDiagram";
import { RunLink } from "./RunTable";

interface Props {
  run: Run;
  node: Picked;
  visits: Visit[];
  visit: Visit | undefined;
  onVisit: (visit: Visit) => void;
  onRecovered: () => void;
  onClose: () => void;
}

export function NodePanel({ run, node, visits, visit, onVisit, onRecovered, onClose }: Props) {
  const canOperate = useCan("operator");
  return (
    <Stack gap="sm" p="md">
      <Group gap="xs" wrap="nowrap">
        <Text fw={600} className="wraps">
          {node.name || node.id}
        </Text>
        {visit && <StatusBadge state={stateOf(visit)} />}
        <Group ml="auto">
          <IconButton label={t("Close")} icon={IconX} onClick={onClose} />
        </Group>
      </Group>
      {visits.length > 1 && (
        <Select
          label={t("Visit")}
          searchable
          limit={200}
          allowDeselect={false}
          data={visits.map((each, index) => ({
            value: String(index),
            label: `${index + 1} · ${each.item ?? nameOf(each)} · ${STATES[stateOf(each)].label}`,
          }))}
          value={String(visits.indexOf(visit!))}
          onChange={(index) => onVisit(visits[Number(index)])}
        />
      )}
      {!visit && (
        <Text size="sm" c="dimmed">
          {run.holds.includes(node.id)
            ? t("The run will stop here until it is released.")
            : t("The run has not reached this node.")}
        </Text>
      )}
      {visit?.error && <ErrorText color="red" text={said(visit, "error")} />}
      {visit?.state === "unknown" && (
        <Alert color="orange" p="xs">
          {t("The work may or may not have happened. Check the other system first: a retry could do it twice.")}
        </Alert>
      )}
      {run.holds.includes(node.id) && <HoldNote run={run} node={node.id} />}
      {canOperate && <Recovery key={`${node.id} ${visit?.visit}`} {...{ run, node, visit, onRecovered }} />}
      {visit && <VisitFacts visit={visit} />}
    </Stack>
  );
}

function VisitFacts({ visit }: { visit: Visit }) {
  return (
    <>
      <Facts
        rows={[
          [t("Node"), visit.id],
          [
            visit.type === "userTask" && visit.state === "succeeded" ? t("Approved by") : t("Decided by"),
            visit.completed_by,
          ],
          [t("Item"), visit.item],
          [t("Waiting for"), visit.waiting_for && said(visit, "waiting_for")],
          [t("Due"), visit.due_at && <Time at={visit.due_at} />],
          [t("Started"), <Time at={visit.started_at} />],
          [
            t("Duration"),
            <Duration
              from={visit.started_at}
              to={
                visit.ended_at ??
                (visit.state === "failed" ? (visit.attempts.at(-1)?.ended_at ?? visit.started_at) : null)
              }
            />,
          ],
          [t("Error code"), visit.error_code],
          [t("Child run"), visit.child && <RunLink id={visit.child} />],
        ]}
      />
      {visit.locals && (
        <Paper withBorder p="xs">
          <Text size="sm" fw={600} mb={4}>
            {t("Local values")}
          </Text>
          <Facts rows={Object.entries(visit.locals).map(([name, value]) => [name, valueInWords(value)])} />
        </Paper>
      )}
      {visit.attempts.toReversed().map((attempt) => (
        <Paper key={attempt.number} withBorder p="xs">
          <Group justify="space-between" mb={4}>
            <Text size="sm" fw={600}>
              {t("Attempt {number}", { number: attempt.number })}
            </Text>
            <Text size="sm" c="dimmed">
              {labelOf(attempt.state)}
            </Text>
          </Group>
          <Facts
            rows={[
              [t("Started"), <Time at={attempt.started_at} />],
              [t("Duration"), <Duration from={attempt.started_at} to={attempt.ended_at} />],
              [t("Executor"), attempt.executor],
              [t("Error"), attempt.error && !visit.error?.endsWith(attempt.error) && attempt.error],
              [t("Late result"), attempt.late_result],
            ]}
          />
        </Paper>
      ))}
    </>
  );
}
