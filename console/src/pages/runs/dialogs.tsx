import { Alert, Button, Checkbox, List, Stack, Text, TextInput } from "@mantine/core";
import { useState, type ReactNode } from "react";
import { api } from "@/api/client";
import { useAction, useGet } from "@/api/hooks";
import { jsonStart } from "@/api/json";
import { t } from "@/i18n";
import { navigate } from "@/shell/location";
import { FormDialog } from "@/ui/controls";
import { JsonInput } from "@/ui/SchemaForm";
import { ErrorNote, Loaded } from "@/ui/states";
import { OldMessages, rereading } from "./OldMessages";
import type { Run } from "./run";
import { useSameMessages } from "./SameMessages";
import { useIdempotencyKey } from "./StartDialog";

type Props = { run: Run; onClose: () => void };

/** What was typed in the node's panel, which a dialog that opens from there takes over. */
export type Typed = { reason?: string; variables?: Run["variables"] };

export const VariablesInput = (props: { value: unknown; onChange: (variables: Typed["variables"]) => void }) => (
  <JsonInput
    label={t("Variables to set")}
    placeholder='{"name": "value"}'
    value={props.value}
    onChange={(value) => props.onChange(value as Typed["variables"])}
  />
);

export function useReason(initial = "") {
  const [reason, setReason] = useState(initial);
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

type Reasoned = { label: string; name?: string; text: string; act: (reason: string) => Promise<unknown> };

function ReasonDialog({ label, name = label, text, act, onClose }: Reasoned & { onClose: () => void }) {
  const [reason, reasonInput] = useReason();
  const action = useAction(() => act(reason), { inline: true, onSuccess: onClose });
  return (
    <FormDialog title={name} submit={label} action={action} onClose={onClose}>
      <Text size="sm">{text}</Text>
      {reasonInput}
    </FormDialog>
  );
}

/** It says what will happen, and asks for a reason, before it acts. */
export function ReasonedButton(props: Reasoned) {
  const [open, setOpen] = useState(false);
  return (
    <>
      <Button variant="default" aria-label={props.name} onClick={() => setOpen(true)}>
        {props.label}
      </Button>
      {open && <ReasonDialog {...props} onClose={() => setOpen(false)} />}
    </>
  );
}

export function RunActionDialog({ run, action, onClose }: Props & { action: "terminate" | "resume" }) {
  const [reason, reasonInput] = useReason();
  const choice = useSameMessages();
  const request = { path: { id: run.id, action }, body: { reason, same_messages: choice.same } };
  const act = useAction(() => api.post("runs/{id}/{action}", request).catch(choice.onRefusal), {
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
      {choice.input}
    </FormDialog>
  );
}

export function RerunDialog({ run, from, typed, onClose }: Props & { from?: string; typed?: Typed }) {
  const [reason, reasonInput] = useReason(typed?.reason);
  const [given, setGiven] = useState(typed?.variables);
  const [unwanted, setUnwanted] = useState<string[]>([]);
  const [latest, setLatest] = useState(false);
  const [same, setSame] = useState(false);
  const key = useIdempotencyKey();
  const path = { id: run.id };
  const preview = useGet("runs/{id}/rerun", { path, query: { from } });
  const messages = preview.data?.messages ?? [];
  const replacedBy = preview.data?.replaced_by;
  const corrected = preview.data?.corrected_conditions ?? [];
  const corrections = preview.data ? [...preview.data.corrections, ...preview.data.dropped] : [];
  const kept = corrections.filter(({ name, can_keep }) => can_keep && !unwanted.includes(name));
  const variables = { ...Object.fromEntries(kept.map(({ name, value }) => [name, value])), ...given };
  // Those that stay ticked are among the variables.
  const body = { from, reason, latest, key, variables, drop_corrections: true, same_messages: same };
  const act = useAction(() => api.post("runs/{id}/rerun", { path, body }).catch(rereading(preview)), {
    inline: true,
    onSuccess: ({ id }) => navigate(`/runs/${id}`),
  });
  return (
    <FormDialog
      title={from ? t("Rerun from {node}", { node: from }) : t("Rerun")}
      submit={t("Rerun")}
      action={act}
      disabled={!preview.data || ((messages.length > 0 || corrected.length > 0 || !!replacedBy) && !same)}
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
      {replacedBy && (
        <Alert
          color="orange"
          p="xs"
          title={t("A later message with the same key has started run {id}", { id: replacedBy })}
        >
          <Checkbox label={t("Act on the old message")} checked={same} onChange={() => setSame(!same)} />
        </Alert>
      )}
      {corrected.length > 0 && (
        <Alert color="orange" p="xs" title={t("Old values would be kept")}>
          <Stack gap="xs">
            {corrected.map(({ condition, later, variables }) => (
              <Text key={condition} size="sm" className="wraps">
                {t("Message {later} has corrected {names} for the condition {condition}.", {
                  later,
                  names: variables.join(", "),
                  condition,
                })}
              </Text>
            ))}
            <Text size="sm">{t("To use the new values, rerun the whole run. This rerun would be flagged.")}</Text>
            <Checkbox label={t("Keep the old values")} checked={same} onChange={() => setSame(!same)} />
          </Stack>
        </Alert>
      )}
      <OldMessages choices={messages} same={same} onSame={setSame} onDiscarded={preview.refetch} />
      {corrections.map(({ name, value, can_keep }, index) => {
        const correction = `${name} = ${jsonStart(value, 100)}`;
        return can_keep ? (
          <Checkbox
            key={index}
            label={t("Keep the correction {correction}", { correction })}
            checked={!unwanted.includes(name)}
            onChange={({ target }) =>
              setUnwanted(target.checked ? unwanted.filter((each) => each !== name) : [...unwanted, name])
            }
          />
        ) : (
          <Alert key={index} color="yellow" p="xs" className="wraps">
            {t("The correction {correction} is not kept, as the run works that value out again.", { correction })}
          </Alert>
        );
      })}
      <VariablesInput value={given} onChange={setGiven} />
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
        body: { reason, variables: { [name.trim()]: value } },
      }),
    { inline: true, onSuccess: onClose },
  );
  return (
    <FormDialog
      title={t("Set a variable")}
      submit={t("Save")}
      disabled={value === undefined}
      action={act}
      onClose={onClose}
    >
      <TextInput
        label={t("Name")}
        required
        readOnly={!!given}
        value={name}
        onChange={(event) => setName(event.target.value)}
      />
      <JsonInput
        label={t("Value")}
        description={t("As JSON: text goes in double quotes. For no value, type null")}
        value={value}
        onChange={setValue}
      />
      {reasonInput}
    </FormDialog>
  );
}

type CompleteProps = Props & {
  node: string;
  typed: Typed;
  send: (typed: Typed) => Promise<unknown>;
  children: ReactNode;
};

/** Asks for the values that the node would have set. One that is left empty is not sent. */
export function CompleteDialog({ run, node, typed, send, onClose, children }: CompleteProps) {
  const [reason, reasonInput] = useReason(typed.reason);
  const [given, setGiven] = useState(typed.variables ?? {});
  const outputs = useGet("runs/{id}/nodes/{node}/outputs", { path: { id: run.id, node } });
  const act = useAction(() => send({ reason, variables: given }), { inline: true, onSuccess: onClose });
  const listed = outputs.data?.items ?? [];
  const others = Object.keys(given).filter((name) => !listed.some((output) => output.name === name));
  const fields = [...listed, ...others.map((name) => ({ name, read_by: [] }))];
  return (
    <FormDialog
      title={t("Mark {node} done", { node })}
      submit={t("Mark done")}
      action={act}
      disabled={outputs.isPending}
      onClose={onClose}
    >
      <Text size="sm">
        {t("The run goes on as if this node had succeeded.")}{" "}
        {fields.length > 0 && t("Give its outputs as JSON: text goes in double quotes.")}
      </Text>
      <ErrorNote error={outputs.error} />
      {fields.map(({ name, read_by }) => (
        <JsonInput
          key={name}
          label={name}
          description={read_by.length ? t("Needed by {nodes}", { nodes: read_by.join(", ") }) : undefined}
          value={Object.hasOwn(given, name) ? given[name] : undefined}
          onChange={(value) => setGiven({ ...given, [name]: value })}
        />
      ))}
      {reasonInput}
      {children}
    </FormDialog>
  );
}
