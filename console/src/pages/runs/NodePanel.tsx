import { Alert, Anchor, Button, Group, Paper, Select, Stack, Text, TextInput } from "@mantine/core";
import { IconX } from "@tabler/icons-react";
import { useState } from "react";
import { api } from "@/api/client";
import { useAction } from "@/api/hooks";
import { valueInWords } from "@/api/json";
import { t } from "@/i18n";
import { translated } from "@/sentences";
import { useCan } from "@/shell/session";
import { IconButton } from "@/ui/controls";
import { ErrorNote } from "@/ui/states";
import { labelOf } from "@/ui/schema";
import { JsonInput } from "@/ui/SchemaForm";
import { STATES, StatusBadge } from "@/ui/status";
import { Duration, Time } from "@/ui/time";
import { Facts } from "./Facts";
import { canChange, isLive, nameOf, type Run, type Visit } from "./run";
import type { Picked } from "./RunDiagram";
import { RunLink } from "./RunTable";

export const ACTIONS = {
  retry: t("Retry"),
  release: t("Release"),
  fire: t("Fire now"),
  complete: t("Mark done"),
  skip: t("Skip"),
  hold: t("Hold"),
};
type Action = keyof typeof ACTIONS;

function actionsFor(run: Run, node: Picked, visit: Visit | undefined): Action[] {
  if (!canChange(run)) return [];
  if (visit) return visit.allowed_actions ?? [];
  if (node.type === "bpmn:BoundaryEvent") return ["fire"];
  return [run.holds.includes(node.id) ? "release" : "hold"];
}

interface Props {
  run: Run;
  node: Picked;
  visits: Visit[];
  visit: Visit | undefined;
  onVisit: (visit: Visit) => void;
  onRerun: () => void;
  onClose: () => void;
}

export function NodePanel({ run, node, visits, visit, onVisit, onRerun, onClose }: Props) {
  const canOperate = useCan("operator");
  const actions = canOperate ? actionsFor(run, node, visit) : [];
  return (
    <Stack gap="sm" p="md">
      <Group gap="xs" wrap="nowrap">
        <Text fw={600} className="wraps">
          {node.name || node.id}
        </Text>
        {visit && <StatusBadge state={visit.state} />}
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
            label: `${index + 1} · ${each.item ?? nameOf(each)} · ${STATES[each.state].label}`,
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
      {visit?.error && (
        <Alert color="red" p="xs">
          <div className="wraps mono error-text">{visit.error}</div>
        </Alert>
      )}
      {visit?.state === "unknown" && (
        <Alert color="orange" p="xs">
          {t("The work may or may not have happened. Check the other system first: a retry could do it twice.")}
        </Alert>
      )}
      {actions.length > 0 && <Recovery key={`${node.id} ${visit?.visit}`} {...{ run, node, visit, actions }} />}
      {canOperate && visit && !isLive(run) && (
        <Button variant="default" onClick={onRerun}>
          {t("Rerun from here…")}
        </Button>
      )}
      {visit && <VisitFacts visit={visit} />}
    </Stack>
  );
}

function Recovery({ run, node, visit, actions }: Pick<Props, "run" | "node" | "visit"> & { actions: Action[] }) {
  const [reason, setReason] = useState("");
  const [variables, setVariables] = useState<unknown>();
  const [withVariables, setWithVariables] = useState(false);
  const act = useAction(
    (action: Action) =>
      api.post("runs/{id}/nodes/{node}/{action}", {
        path: { id: run.id, node: node.id, action },
        body: { reason, visit: visit?.visit, variables: variables as Run["variables"] },
      }),
    { inline: true, onSuccess: () => setReason("") },
  );
  return (
    <Stack gap="xs" component="form" onSubmit={(event) => event.preventDefault()}>
      <TextInput
        aria-label={t("Reason")}
        placeholder={t("Reason, for the record")}
        maxLength={2000}
        value={reason}
        onChange={(event) => setReason(event.target.value)}
      />
      {withVariables && (
        <JsonInput
          label={t("Variables to set")}
          placeholder='{"name": "value"}'
          value={variables}
          onChange={setVariables}
        />
      )}
      <Group gap={6}>
        {actions.map((action) => (
          <Button
            key={action}
            px={10}
            variant={action === "release" || (action === "retry" && visit?.state === "failed") ? "filled" : "default"}
            disabled={act.isPending}
            // The second half of a double click would land on whichever button has taken this one's place.
            onClick={(event) => event.detail < 2 && event.currentTarget.form!.reportValidity() && act.mutate(action)}
          >
            {ACTIONS[action]}
          </Button>
        ))}
      </Group>
      {visit && !withVariables && (
        <Anchor component="button" type="button" fz={12} ta="left" onClick={() => setWithVariables(true)}>
          {t("Set variables too")}
        </Anchor>
      )}
      <ErrorNote error={act.error} />
    </Stack>
  );
}

function VisitFacts({ visit }: { visit: Visit }) {
  return (
    <>
      <Facts
        rows={[
          [t("Node"), visit.id],
          [t("Item"), visit.item],
          [t("Waiting for"), visit.waiting_for && translated(visit.waiting_for)],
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
              [t("Error"), attempt.error !== visit.error && attempt.error],
              [t("Late result"), attempt.late_result],
            ]}
          />
        </Paper>
      ))}
    </>
  );
}
