import { Alert, Checkbox, List, Text, TextInput } from "@mantine/core";
import { useState } from "react";
import { api } from "@/api/client";
import { useAction, useGet } from "@/api/hooks";
import { t } from "@/i18n";
import { navigate } from "@/shell/location";
import { FormDialog } from "@/ui/controls";
import { JsonInput } from "@/ui/SchemaForm";
import { Loaded } from "@/ui/states";
import type { Run } from "./run";
import { useIdempotencyKey } from "./StartDialog";

type Props = { run: Run; onClose: () => void };

function useReason() {
  const [reason, setReason] = useState("");
  const input = (
    <TextInput
      data-autofocus
      label={t("Reason")}
      maxLength={2000}
      value={reason}
      onChange={(event) => setReason(event.target.value)}
    />
  );
  return [reason, input] as const;
}

export function RunActionDialog({ run, action, onClose }: Props & { action: "terminate" | "resume" }) {
  const [reason, reasonInput] = useReason();
  const act = useAction(() => api.post("runs/{id}/{action}", { path: { id: run.id, action }, body: { reason } }), {
    inline: true,
    onSuccess: onClose,
  });
  const ending = action === "terminate";
  const label = ending ? t("Terminate") : t("Resume");
  return (
    <FormDialog title={label} submit={label} danger={ending} action={act} onClose={onClose}>
      <Text size="sm">
        {ending ? t("Its work is stopped, and the run cannot be resumed.") : t("Every failed node is tried again.")}
      </Text>
      {reasonInput}
    </FormDialog>
  );
}

export function RerunDialog({ run, from, onClose }: Props & { from?: string }) {
  const [reason, reasonInput] = useReason();
  const [latest, setLatest] = useState(false);
  const key = useIdempotencyKey();
  const path = { id: run.id };
  const preview = useGet("runs/{id}/rerun", { path, query: { from } });
  const act = useAction(() => api.post("runs/{id}/rerun", { path, body: { from, reason, latest, key } }), {
    inline: true,
    onSuccess: ({ id }) => navigate(`/runs/${id}`),
  });
  return (
    <FormDialog
      title={from ? t("Rerun from {node}", { node: from }) : t("Rerun")}
      submit={t("Rerun")}
      action={act}
      disabled={!preview.data}
      onClose={onClose}
    >
      <Text size="sm">{t("This starts a new run for {date}.", { date: run.business_date })}</Text>
      <Loaded query={preview}>
        {({ repeats }) =>
          repeats.length ? (
            <Alert color="orange" p="xs" title={t("These have already run, and may run again")}>
              <List size="sm" mah={200} style={{ overflow: "auto" }}>
                {repeats.map(({ node, name, type, times }) => (
                  <List.Item key={node}>
                    {name || node} ({type}){times > 1 && ` × ${times}`}
                  </List.Item>
                ))}
              </List>
            </Alert>
          ) : (
            <Text size="sm" c="dimmed">
              {t("No outside effect will be repeated.")}
            </Text>
          )
        }
      </Loaded>
      {!from && (
        <Checkbox label={t("Use the latest published version")} checked={latest} onChange={() => setLatest(!latest)} />
      )}
      {reasonInput}
    </FormDialog>
  );
}

export function VariableDialog({ run, name: given, onClose }: Props & { name: string }) {
  const [reason, reasonInput] = useReason();
  const [name, setName] = useState(given);
  const [value, setValue] = useState<unknown>(run.variables[given]);
  const act = useAction(
    () =>
      api.post("runs/{id}/variables", {
        path: { id: run.id },
        body: { reason, variables: { [name.trim()]: value ?? null } },
      }),
    { inline: true, onSuccess: onClose },
  );
  return (
    <FormDialog title={t("Set a variable")} submit={t("Save")} action={act} onClose={onClose}>
      <TextInput
        label={t("Name")}
        required
        readOnly={!!given}
        value={name}
        onChange={(event) => setName(event.target.value)}
      />
      <JsonInput
        label={t("Value")}
        description={t("As JSON: text goes in double quotes")}
        value={value}
        onChange={setValue}
      />
      {reasonInput}
    </FormDialog>
  );
}
