import { Alert, Button, Modal, NativeSelect, Stack, Text, TextInput } from "@mantine/core";
import { useQuery } from "@tanstack/react-query";
import { useState } from "react";
import { api, type Schemas } from "@/api/client";
import { useAction } from "@/api/hooks";
import { t } from "@/i18n";
import { said } from "@/sentences";
import { FormDialog } from "@/ui/controls";
import { DataTable, type Column } from "@/ui/DataTable";
import { Loaded } from "@/ui/states";
import { useReason } from "./dialogs";
import { actionLabel } from "./run";
import { RunLink } from "./RunTable";

type Request = Schemas["BulkRequest"];
type Outcome = Schemas["BulkOutcome"];
type Props = { which: Omit<Request, "action">; onDone: () => void; onClose: () => void };

const ON_RUNS = ["resume", "terminate"];
const ACTIONS = [...ON_RUNS, "retry", "skip", "complete", "hold", "release"];

const COLUMNS: Column<Outcome>[] = [
  { label: t("Run"), cell: ({ id }) => <RunLink id={id} /> },
  { label: t("Job"), width: "30%", cell: ({ job }) => job },
  { label: t("Business date"), cell: (run) => run.business_date },
];
const REFUSAL: Column<Outcome> = { label: t("Cause"), width: "45%", cell: (run) => said(run, "refusal") };

const Runs = ({ runs, columns }: { runs: Outcome[]; columns: Column<Outcome>[] }) => (
  <Stack mah={260} style={{ overflow: "auto" }}>
    <DataTable rows={runs} columns={columns} keyOf={({ id }) => id} />
  </Stack>
);

/** What became of an action on many runs. */
export function BulkOutcomes({
  title,
  outcomes,
  onClose,
}: {
  title: string;
  outcomes: Outcome[];
  onClose: () => void;
}) {
  const refused = outcomes.filter(({ refusal }) => refusal);
  return (
    <Modal opened size="lg" title={title} onClose={onClose}>
      <Stack gap="sm">
        <Alert color={refused.length ? "orange" : "teal"} p="xs">
          {t("Runs changed: {done}. Refused: {refused}.", {
            done: outcomes.length - refused.length,
            refused: refused.length,
          })}
        </Alert>
        {refused.length > 0 && <Runs runs={refused} columns={[...COLUMNS, REFUSAL]} />}
        <Button ml="auto" onClick={onClose}>
          {t("Done")}
        </Button>
      </Stack>
    </Modal>
  );
}

/** It acts on the runs that it lists, and on none that comes to match meanwhile. */
export function BulkDialog({ which: given, onDone, onClose }: Props) {
  const [which] = useState(given);
  const [action, setAction] = useState<Request["action"]>("resume");
  const [node, setNode] = useState("");
  const [reason, reasonInput] = useReason();
  const matching = useQuery({
    queryKey: ["runs/actions", which],
    queryFn: () => api.post("runs/actions", { body: { ...which, action: "resume", dry_run: true } }),
    staleTime: "static",
    gcTime: 0,
  });
  const runs = matching.data?.items.map(({ id }) => id) ?? [];
  const onNode = !ON_RUNS.includes(action);
  const act = useAction(
    () => api.post("runs/actions", { body: { runs, action, reason, node: onNode ? node.trim() : null } }),
    {
      inline: true,
      onSuccess: onDone,
    },
  );
  if (act.data) return <BulkOutcomes title={actionLabel(action)} outcomes={act.data.items} onClose={onClose} />;
  return (
    <FormDialog
      size="lg"
      title={t("Act on many runs")}
      submit={`${actionLabel(action)} · ${runs.length}`}
      danger={action === "terminate"}
      disabled={!runs.length}
      action={act}
      onClose={onClose}
    >
      <NativeSelect
        label={t("Action")}
        data={ACTIONS.map((value) => ({ value, label: actionLabel(value) }))}
        value={action}
        onChange={(event) => setAction(event.target.value as Request["action"])}
      />
      {onNode && (
        <TextInput required label={t("Node id")} value={node} onChange={(event) => setNode(event.target.value)} />
      )}
      {reasonInput}
      <Loaded query={matching}>
        {({ items }) =>
          items.length ? <Runs runs={items} columns={COLUMNS} /> : <Text size="sm">{t("Nothing matches")}</Text>
        }
      </Loaded>
    </FormDialog>
  );
}
