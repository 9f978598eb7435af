import { Alert, Anchor, Group, Paper, Text } from "@mantine/core";
import type { Schemas } from "@/api/client";
import { useGet } from "@/api/hooks";
import { t } from "@/i18n";
import { WaiveButton } from "@/pages/day/overrides";
import { useCan } from "@/shell/session";
import { said } from "@/sentences";
import { labelOf } from "@/ui/schema";
import { Time } from "@/ui/time";
import { Facts } from "./Facts";
import { OldConditions } from "./OldConditions";
import { canChange, nameOf, type Run, type Visit } from "./run";
import { GATES } from "./RunTable";

const MOST_NODES = 8;
const JOINS = ["parallelGateway", "inclusiveGateway"];

export function Awaited({ run, item, waivable }: { run: string; item: Schemas["Awaited"]; waivable: boolean }) {
  const canOperate = useCan("operator");
  return (
    <Paper withBorder p="xs">
      <Group justify="space-between" mb={4}>
        <Text size="sm" fw={600} className="wraps">
          {item.name}
        </Text>
        {canOperate && waivable && item.state !== "met" && <WaiveButton run={run} name={item.name} />}
      </Group>
      <Facts
        rows={[
          [t("Status"), labelOf(item.state)],
          [t("Waiting for"), said(item, "waiting_for")],
          [t("Last seen"), said(item, "seen")],
          [t("Checked"), item.checked_at && <Time at={item.checked_at} />],
          [t("Gives up"), item.gives_up_at && <Time at={item.gives_up_at} />],
        ]}
      />
    </Paper>
  );
}

/** Why the run, or any of its nodes, is not moving. */
export function Waiting({ run, onSelect }: { run: Run; onSelect: (visit: Visit) => void }) {
  const gate = run.waiting_for;
  const mayStart = !!gate || (canChange(run) && !run.started_at);
  const checks = useGet("runs/{id}/conditions", { path: { id: run.id } }, { enabled: mayStart, refetchInterval: 2000 });
  const stalled = run.nodes.filter((visit) => visit.waiting_for && !JOINS.includes(visit.type));
  return (
    <>
      {gate && (
        <Alert color="yellow" p="xs">
          {GATES[gate]}
        </Alert>
      )}
      {mayStart && checks.data?.has_old_conditions && <OldConditions id={run.id} />}
      {gate &&
        checks.data?.items.map((item) => (
          <Awaited key={item.name} run={run.id} item={item} waivable={gate === "conditions"} />
        ))}
      {stalled.length > 0 && (
        <Alert color="yellow" p="xs" className="wraps">
          {stalled.slice(0, MOST_NODES).map((visit) => (
            <Anchor key={visit.visit} component="button" display="block" ta="left" onClick={() => onSelect(visit)}>
              {t("{node} waits for {what}", { node: nameOf(visit), what: said(visit, "waiting_for") })}
            </Anchor>
          ))}
          {stalled.length > MOST_NODES && t("The timeline lists the rest.")}
        </Alert>
      )}
    </>
  );
}
