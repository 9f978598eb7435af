import { Anchor, Button, Group, Stack, TextInput } from "@mantine/core";
import { useState } from "react";
import { api } from "@/api/client";
import { useAction } from "@/api/hooks";
import { t } from "@/i18n";
import { ErrorNote } from "@/ui/states";
import { CompleteDialog, RerunDialog, VariablesInput, type Typed } from "./dialogs";
import { ACTIONS, canChange, isLive, type Action, type Run, type Visit } from "./run";
import type { Picked } from "./RunDiagram";
import { useSameMessages } from "./SameMessages";

type Props = { run: Run; node: Picked; visit: Visit | undefined; onRecovered: () => void };

function actionsFor({ run, node, visit }: Props): Action[] {
  if (!canChange(run)) return [];
  if (!visit) return [node.firesUnvisited ? "fire" : run.holds.includes(node.id) ? "release" : "hold"];
  const allowed = visit.allowed_actions ?? [];
  return allowed.filter((action) => action !== "complete" || !allowed.includes("approve"));
}

/** What an operator can do to a node. The reason and variables go with whichever button is pressed. */
export function Recovery(props: Props) {
  const { run, node, visit, onRecovered } = props;
  const [typed, setTyped] = useState<Typed>({});
  const [withVariables, setWithVariables] = useState(false);
  const [dialog, setDialog] = useState<"complete" | "rerun">();
  const choice = useSameMessages();
  async function send(action: Action, given: Typed) {
    const path = { id: run.id, node: node.id, action };
    const body = { ...given, visit: visit?.visit, same_messages: choice.same };
    await api.post("runs/{id}/nodes/{node}/{action}", { path, body }).catch(choice.onRefusal);
    setTyped({});
    if (action !== "hold") onRecovered();
  }
  const act = useAction((action: Action) => send(action, typed), { inline: true });
  const actions = actionsFor(props);
  const canRerun = visit && !isLive(run);
  if (!actions.length && !canRerun) return null;

  const close = () => setDialog(undefined);
  const button = (label: string, press: () => void, isMain = false) => (
    <Button
      key={label}
      px={10}
      variant={isMain ? "filled" : "default"}
      disabled={act.isPending}
      onClick={(event) => event.currentTarget.form!.reportValidity() && press()}
    >
      {label}
    </Button>
  );
  return (
    <Stack gap="xs" component="form" onSubmit={(event) => event.preventDefault()}>
      {actions.length > 0 && (
        <TextInput
          aria-label={t("Reason")}
          placeholder={t("Reason, for the record")}
          maxLength={2000}
          value={typed.reason ?? ""}
          onChange={(event) => setTyped({ ...typed, reason: event.target.value })}
        />
      )}
      {withVariables && (
        <VariablesInput value={typed.variables} onChange={(variables) => setTyped({ ...typed, variables })} />
      )}
      <Group gap={6}>
        {actions.map((action) =>
          button(
            ACTIONS[action],
            () => (action === "complete" ? setDialog(action) : act.mutate(action)),
            action === "approve" || action === "release" || (action === "retry" && visit?.state === "failed"),
          ),
        )}
        {canRerun && button(t("Rerun from here…"), () => setDialog("rerun"))}
      </Group>
      {visit && actions.length > 0 && !withVariables && (
        <Anchor component="button" type="button" fz={12} ta="left" onClick={() => setWithVariables(true)}>
          {t("Set variables too")}
        </Anchor>
      )}
      <ErrorNote error={act.error} />
      {!dialog && choice.input}
      {dialog === "rerun" && <RerunDialog run={run} from={node.id} typed={typed} onClose={close} />}
      {dialog === "complete" && (
        <CompleteDialog
          run={run}
          node={node.id}
          typed={typed}
          send={(given) => send("complete", given)}
          onClose={close}
        >
          {choice.input}
        </CompleteDialog>
      )}
    </Stack>
  );
}
