import { Badge, Button, Checkbox, Group, MultiSelect, NativeSelect, PasswordInput, Stack, Text } from "@mantine/core";
import { IconVariable } from "@tabler/icons-react";
import { useState } from "react";
import { useAll } from "@/api/hooks";
import { valueInWords } from "@/api/json";
import { t } from "@/i18n";
import { DataTable, noteColumn, type Column } from "@/ui/DataTable";
import { type FieldHint } from "@/ui/SchemaForm";
import { Empty, ErrorNote } from "@/ui/states";
import { useUnsaved } from "@/ui/unsaved";
import { useJob, useJobSave } from "./editing";
import { AddEntry, EntryActions, EntryDialog, useEntries, type Entries, type Entry } from "./entries";
import { Heading, picker, StructFields } from "./fields";
import { hasOption, shapeField, TYPE_CHOICES, TYPES, valueField } from "./parameterTypes";

type Parameter = Entry<"parameters">;

function ParameterDialog({ entries }: { entries: Entries<"parameters"> }) {
  const draft = entries.draft!;
  const { type, description, required } = draft.value;
  const set = (value: Parameter) => entries.setDraft({ ...draft, value });
  const [secret, setSecret] = useState<string>();
  const stored = draft.before?.type === "secret";
  const fields: Record<string, FieldHint> = {
    connection: { ...picker(t("Connection"), "connections", ""), hidden: !hasOption(type, "connection") },
    value: { ...valueField(type, t("Default value")), hidden: type === "secret" },
    shape: { ...shapeField(), hidden: !hasOption(type, "shape") },
    calendar: {
      ...picker(t("Calendar"), "calendars", t("T-1 counts its open days")),
      hidden: !hasOption(type, "calendar"),
    },
    format: {
      label: t("Format"),
      description: t("Such as {example}", { example: type === "time" ? "HHmm" : "yyyyMMdd" }),
      hidden: !hasOption(type, "format"),
    },
    description: { label: t("Description") },
    required: { label: t("Required") },
  };
  return (
    <EntryDialog
      entries={entries}
      newTitle={t("New parameter")}
      size="600px"
      secret={type === "secret" ? { value: secret } : undefined}
      kind={
        <NativeSelect
          label={t("Type")}
          data={TYPE_CHOICES}
          value={type}
          onChange={(event) => set({ type: event.target.value as Parameter["type"], description, required })}
        />
      }
    >
      {type === "secret" && (
        <PasswordInput
          label={t("Value")}
          autoComplete="new-password"
          description={
            stored ? t("Leave it empty to keep the stored value") : t("It is stored encrypted and never shown again")
          }
          disabled={secret === ""}
          value={secret ?? ""}
          onChange={(event) => setSecret(event.target.value || undefined)}
        />
      )}
      {type === "secret" && stored && (
        <Checkbox
          label={t("Remove the stored value")}
          checked={secret === ""}
          onChange={(event) => setSecret(event.target.checked ? "" : undefined)}
        />
      )}
      <StructFields key={type} struct="Parameter" fields={fields} value={draft.value} onChange={set} />
    </EntryDialog>
  );
}

type Row = {
  name: string;
  type: string;
  value?: unknown;
  description?: string;
  required?: boolean;
  calendar?: string | null;
  overridden?: boolean;
};

function defaultOf({ type, value, calendar }: Row): string {
  if (type === "secret") return t("Never shown");
  const words = valueInWords(value) || (hasOption(type, "calendar") ? t("Business date") : "–");
  return calendar ? `${words} · ${calendar}` : words;
}

const COLUMNS: Column<Row>[] = [
  {
    label: t("Name"),
    width: "24%",
    cell: (row) => (
      <>
        <b className="mono">{row.name}</b>
        {row.required && <Badge ml="xs">{t("Required")}</Badge>}
        {row.overridden && (
          <Badge ml="xs" color="gray">
            {t("Overridden above")}
          </Badge>
        )}
      </>
    ),
  },
  { label: t("Type"), width: "12%", cell: (row) => TYPES[row.type as Parameter["type"]].label },
  noteColumn(t("Default value"), "28%", defaultOf),
  { label: t("Description"), width: "28%", cell: (row) => row.description },
];

function ParameterTable({ rows, entries }: { rows: Row[]; entries?: Entries<"parameters"> }) {
  const actions = ({ name }: Row) => entries && <EntryActions entries={entries} name={name} />;
  return <DataTable rows={rows} columns={COLUMNS} keyOf={({ name }) => name} actions={actions} />;
}

function Shared({ entries: { job, all, canEdit } }: { entries: Entries<"parameters"> }) {
  const saved = useJob(job).shared_parameters;
  const shared = useAll("parameters");
  const [draft, setDraft] = useUnsaved<{ before?: string[]; names: string[] }>(`job/${job}/shared`);
  const { action, conflict, reset } = useJobSave(
    job,
    () => ({
      before: draft?.before,
      read: (latest) => latest.shared_parameters,
      write: (latest) => ({ ...latest, shared_parameters: draft?.names }),
    }),
    () => setDraft(undefined),
  );
  function discard() {
    setDraft(undefined);
    reset();
  }
  const names = (canEdit && draft?.names) || saved || [];
  const rows = (shared.data ?? [])
    .filter(({ name }) => names.includes(name))
    .map((item) => ({ ...item, overridden: all.has(item.name) }));
  return (
    <Stack gap="xs" mt="lg">
      <Heading title={t("Shared parameters")} hint={t("The job receives only those that are listed here.")} />
      {canEdit && (
        <Group gap="xs">
          <MultiSelect
            w={480}
            searchable
            hidePickedOptions
            aria-label={t("Shared parameters")}
            placeholder={t("Choose…")}
            nothingFoundMessage={t("Nothing matches")}
            data={shared.data?.map(({ name }) => name)}
            value={names}
            onChange={(next) => setDraft({ before: draft ? draft.before : saved, names: next })}
          />
          {draft && (
            <Button loading={action.isPending} onClick={action.mutate}>
              {t("Save")}
            </Button>
          )}
          {draft && (
            <Button variant="default" onClick={discard}>
              {t("Discard")}
            </Button>
          )}
        </Group>
      )}
      {conflict}
      <ErrorNote error={action.error ?? shared.error} />
      {rows.length > 0 ? <ParameterTable rows={rows} /> : !canEdit && <Text size="sm">{t("None")}</Text>}
    </Stack>
  );
}

export default function Parameters({ job }: { job: string }) {
  const entries = useEntries(job, "parameters");
  const rows = [...entries.all].map(([name, parameter]) => ({ name, ...parameter }));
  return (
    <div className="page-body">
      <Heading
        title={t("Parameters")}
        hint={t("Each run starts with these variables. A trigger or a start may give other values.")}
      >
        <AddEntry entries={entries} label={t("New parameter")} blank={{ type: "string" }} />
      </Heading>
      {rows.length ? (
        <ParameterTable rows={rows} entries={entries} />
      ) : (
        <div>
          <Empty icon={IconVariable} title={t("No parameters yet")} />
        </div>
      )}
      <Shared entries={entries} />
      {entries.draft && <ParameterDialog entries={entries} />}
    </div>
  );
}
