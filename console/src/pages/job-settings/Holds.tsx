import { Alert, Button, NativeSelect, Paper, Stack, Table, Text, TextInput } from "@mantine/core";
import { useState } from "react";
import { api, hasStatus, type Schemas } from "@/api/client";
import { useAction, useGet } from "@/api/hooks";
import { t } from "@/i18n";
import { BulkOutcomes } from "@/pages/runs/BulkDialog";
import { HeldBy } from "@/pages/runs/HoldNote";
import { RunLink } from "@/pages/runs/RunTable";
import { said } from "@/sentences";
import { useCan } from "@/shell/session";
import { FormDialog } from "@/ui/controls";
import { DateInput } from "@/ui/inputs";
import { Loaded, Nothing } from "@/ui/states";
import { Heading } from "./fields";

type Hold = { day: string; node: string };
type DialogProps = { job: string; nodes: { value: string; label: string }[]; held?: Hold; onClose: () => void };

/** It releases `held`, or else places a new hold. */
function HoldDialog({ job, nodes, held, onClose }: DialogProps) {
  const [hold, setHold] = useState(held ?? { day: "", node: "" });
  const [reason, setReason] = useState("");
  const options = { path: { job, ...hold }, body: { reason } };
  const action = useAction(
    () =>
      held ? api.delete("jobs/{job}/holds/{day}/{node}", options) : api.put("jobs/{job}/holds/{day}/{node}", options),
    { inline: true, onSuccess: ({ items }) => (held || !items.some(({ refusal }) => refusal)) && onClose() },
  );
  if (action.data) return <BulkOutcomes title={t("Hold a node")} outcomes={action.data.items} onClose={onClose} />;
  return (
    <FormDialog
      title={held ? t("Release {node} for {day}", held) : t("Hold a node")}
      submit={held ? t("Release") : t("Hold")}
      action={action}
      onClose={onClose}
    >
      {!held && (
        <DateInput
          required
          data-autofocus
          label={t("Business date")}
          value={hold.day}
          onChange={(day) => setHold({ ...hold, day: day })}
        />
      )}
      {!held && (
        <NativeSelect
          required
          label={t("Node")}
          data={[{ value: "", label: t("Choose…") }, ...nodes]}
          value={hold.node}
          onChange={(event) => setHold({ ...hold, node: event.target.value })}
        />
      )}
      <TextInput
        data-autofocus
        label={t("Reason, for the record")}
        value={reason}
        onChange={(event) => setReason(event.target.value)}
      />
    </FormDialog>
  );
}

function Details({ hold }: { hold?: Schemas["Hold"] }) {
  if (!hold) return null;
  const refused = Object.entries(hold.refused ?? {});
  return (
    <Text component="div" size="sm" c="dimmed">
      <HeldBy {...hold} />
      {refused.length > 0 && (
        <Alert color="orange" p={6} mt={4}>
          {t("Not held in these runs, which refused it:")}
          {refused.map(([id]) => (
            <div key={id}>
              <RunLink id={id} /> · {said(hold, "refused", id)}
            </div>
          ))}
        </Alert>
      )}
    </Text>
  );
}

export function Holds({ job }: { job: string }) {
  const holds = useGet("jobs/{job}/holds", { path: { job } });
  const items = useGet("jobs/{job}/nodes", { path: { job } }, { enabled: !!holds.data }).data?.items ?? [];
  const nodes = items.map(({ id, name }) => ({ value: id, label: name && name !== id ? `${name} (${id})` : id }));
  const [dialog, setDialog] = useState<{ held?: Hold }>();
  const canOperate = useCan("operator");

  return (
    <Paper withBorder p="sm">
      <Stack gap="xs">
        <Heading title={t("Holds ahead of time")} hint={t("That date's runs stop at the node until it is released.")}>
          {canOperate && holds.data && (
            <Button variant="default" onClick={() => setDialog({})}>
              {t("Hold a node")}
            </Button>
          )}
        </Heading>
        {hasStatus(holds.error, 404) ? (
          <Nothing>{t("Publish the flow first.")}</Nothing>
        ) : (
          <Loaded query={holds}>
            {({ by_date = {}, details = [] }) => {
              const rows = Object.entries(by_date).flatMap(([day, held]) => held.map((node) => ({ day, node })));
              return !rows.length ? (
                <Nothing>{t("Nothing is held.")}</Nothing>
              ) : (
                <Table>
                  <Table.Tbody>
                    {rows.map((held) => (
                      <Table.Tr key={`${held.day}/${held.node}`}>
                        <Table.Td w={105}>
                          <time>{held.day}</time>
                        </Table.Td>
                        <Table.Td className="wraps">
                          {nodes.find(({ value }) => value === held.node)?.label ?? held.node}
                          <Details
                            hold={details.find((each) => each.business_date === held.day && each.node === held.node)}
                          />
                        </Table.Td>
                        <Table.Td py={0} ta="right">
                          {canOperate && (
                            <Button variant="subtle" onClick={() => setDialog({ held })}>
                              {t("Release")}
                            </Button>
                          )}
                        </Table.Td>
                      </Table.Tr>
                    ))}
                  </Table.Tbody>
                </Table>
              );
            }}
          </Loaded>
        )}
      </Stack>
      {dialog && <HoldDialog job={job} nodes={nodes} held={dialog.held} onClose={() => setDialog(undefined)} />}
    </Paper>
  );
}
