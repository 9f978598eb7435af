import { Alert, Badge, Button, Group, NativeSelect, Text } from "@mantine/core";
import { useDebouncedValue } from "@mantine/hooks";
import { IconChecklist } from "@tabler/icons-react";
import { keepPreviousData, useQuery } from "@tanstack/react-query";
import { useState } from "react";
import { api, type Schemas } from "@/api/client";
import { useAction } from "@/api/hooks";
import { toJson } from "@/api/json";
import { t } from "@/i18n";
import { said } from "@/sentences";
import { OldConditions } from "@/pages/runs/OldConditions";
import { useCan } from "@/shell/session";
import { DataTable, type Column } from "@/ui/DataTable";
import { DateInput } from "@/ui/inputs";
import { labelOf, resolve, useApiSchemas, type JsonSchema } from "@/ui/schema";
import type { FieldHint } from "@/ui/SchemaForm";
import { Empty, ErrorNote } from "@/ui/states";
import { useJob } from "./editing";
import { AddEntry, EntryActions, EntryDialog, useEntries, type Entries, type Entry } from "./entries";
import { choice, duration, durationInWords, Heading, picker, sqlField, StructFields } from "./fields";

type Condition = Entry<"conditions">;

const KINDS: Record<string, string> = {
  ftp_file: t("A file on an FTP server"),
  local_file: t("A file on an executor"),
  sql: t("A row in a database"),
  job: t("Another job's success"),
  message: t("A message"),
};
const RESULTS = {
  met: { label: t("Met"), color: "teal" },
  waiting: { label: t("Unmet"), color: "yellow" },
  error: { label: t("Error"), color: "red" },
};
const [EVERY, GIVE_UP_AFTER] = ["PT30S", "PT24H"];
const PERIODS = {
  "": t("One date only"),
  week: t("The week"),
  month: t("The month"),
  quarter: t("The quarter"),
  year: t("The year"),
};
const FIELDS: Record<string, FieldHint> = {
  connection: picker(t("Connection"), "connections", ""),
  job: picker(t("Job"), "jobs", t("It must succeed for the same business date")),
  date: { label: t("For another date"), description: t("A trade date, such as T-1") },
  period: choice(t("For every open day of"), PERIODS, "", t("Up to that date")),
  calendar: picker(t("Calendar"), "calendars", t("Says which days are open. Without one, all are")),
  sql: sqlField(
    t("SQL query"),
    t("Met by a row, or by a count that is not zero. :run.business_date and :name bind values"),
  ),
  message: { label: t("Message name"), description: t("The run gets the variables of the newest one for its date") },
  key: {
    label: t("Message key"),
    description: t(
      "Such as ${run.business_date}. If it does not name the date, the message must carry its business date",
    ),
  },
  path: { label: t("Path") },
  flag: { label: t("Flag file") },
  stable_for: duration(t("Unchanged for"), "", t("By default 1 minute, or none with a flag file")),
  min_age: duration(t("At least as old as"), ""),
};
const TIMING = {
  every: duration(t("Check every"), EVERY),
  give_up_after: duration(t("Give up after"), GIVE_UP_AFTER, t("The run then fails")),
};

function Advice({ job, condition }: { job: string; condition: Condition }) {
  const [settled] = useDebouncedValue(condition, 250);
  const advice = useQuery({
    queryKey: ["preview/condition", job, settled],
    queryFn: () => api.post("preview/condition", { body: { job, condition: settled } }),
    placeholderData: keepPreviousData,
    retry: false,
  });

  return advice.data?.warnings.map((warning, index) => (
    <Alert key={warning} color="yellow" p={6} mt={4}>
      {said(advice.data, "warnings", index)}
    </Alert>
  ));
}

/** Each kind's struct in the API's schema, by its `type`. A kind that this page has no labels for still gets a form. */
function useStructs(): Record<string, JsonSchema> {
  const definitions = useApiSchemas();
  const choices = definitions?.ConditionRequest.properties?.condition.anyOf ?? [];
  const structs = choices.map((choice) => resolve(choice, definitions));
  return Object.fromEntries(structs.map((struct) => [struct.properties?.type.enum?.[0], struct]));
}

const kindLabel = (type: string) => KINDS[type] ?? labelOf(type);

function ConditionDialog({ job, entries }: { job: string; entries: Entries<"conditions"> }) {
  const draft = entries.draft!;
  const { value } = draft;
  const set = (next: Condition) => entries.setDraft({ ...draft, value: next });
  const setKind = (type: string) => set({ type, every: value.every, give_up_after: value.give_up_after } as Condition);
  const structs = useStructs();
  const { title = "", properties = {}, required = [] } = structs[value.type] ?? {};
  const others = Object.keys(properties).filter((name) => name !== "type" && !(name in FIELDS || name in TIMING));
  const fields = { ...FIELDS, ...Object.fromEntries(others.map((name) => [name, {}])) };
  const types = new Set([...Object.keys(KINDS), ...Object.keys(structs)]);
  return (
    <EntryDialog
      entries={entries}
      newTitle={t("New condition")}
      size="680px"
      kind={
        <NativeSelect
          label={t("Waits for")}
          data={[...types].map((type) => ({ value: type, label: kindLabel(type) }))}
          value={value.type}
          onChange={(event) => setKind(event.target.value)}
        />
      }
    >
      <StructFields key={value.type} struct={title} fields={fields} value={value} onChange={set} />
      {title && required.every((name) => (value as Record<string, unknown>)[name]) && (
        <Advice job={job} condition={value} />
      )}
      <StructFields struct={title} fields={TIMING} value={value} onChange={set} />
    </EntryDialog>
  );
}

function subjectOf(condition: Condition): string {
  const { job, date, period, calendar, sql, path, flag, message, key } = condition as Record<string, unknown>;
  const dates = [date, period && PERIODS[period as keyof typeof PERIODS], calendar].filter(Boolean).join(", ");
  return [job, sql, path, flag, message, key].filter(Boolean).join(" + ") + (dates && ` (${dates})`);
}

type Row = { job: string; name: string; condition: Condition; result?: Schemas["Awaited"] };

const COLUMNS: Column<Row>[] = [
  { label: t("Name"), width: "14%", cell: ({ name }) => <b>{name}</b> },
  {
    label: t("Waits for"),
    width: "40%",
    cell: ({ job, condition }) => (
      <>
        {kindLabel(condition.type)}
        {"connection" in condition && ` · ${condition.connection}`}
        <Text className="mono" fz={12} c="dimmed" lineClamp={4}>
          {subjectOf(condition)}
        </Text>
        <Advice job={job} condition={condition} />
      </>
    ),
  },
  { label: t("Check every"), cell: ({ condition }) => durationInWords(condition.every ?? EVERY) },
  { label: t("Give up after"), cell: ({ condition }) => durationInWords(condition.give_up_after ?? GIVE_UP_AFTER) },
  {
    label: t("Last seen"),
    width: "22%",
    cell: ({ result }) =>
      result && (
        <>
          <Badge color={RESULTS[result.state].color}>{RESULTS[result.state].label}</Badge>
          <Text size="sm" c="dimmed" title={said(result, "waiting_for")}>
            {said(result, "seen")}
          </Text>
        </>
      ),
  },
];

export default function Conditions({ job }: { job: string }) {
  const entries = useEntries(job, "conditions");
  const [date, setDate] = useState("");
  const canOperate = useCan("operator");
  // A result is shown only beside the definition and date that it was for.
  const subject = toJson([useJob(job), date]);
  const check = useAction(
    async () => ({
      subject,
      ...(await api.post("jobs/{job}/conditions/check", { path: { job }, body: { business_date: date || null } })),
    }),
    { inline: true },
  );
  const result = check.data?.subject === subject ? check.data : undefined;
  const rows = [...entries.all].map(([name, condition]) => ({
    job,
    name,
    condition,
    result: result?.items.find((item) => item.name === name),
  }));
  return (
    <div className="page-body">
      <Heading title={t("Conditions")} hint={t("A run waits until all of these hold.")}>
        {canOperate && entries.all.size > 0 && (
          <Group gap="xs">
            <DateInput
              aria-label={t("Business date")}
              title={t("Leave it empty for today's")}
              value={date}
              onChange={setDate}
            />
            <Button variant="default" loading={check.isPending} onClick={() => check.mutate()}>
              {t("Check now")}
            </Button>
          </Group>
        )}
        <AddEntry entries={entries} label={t("New condition")} blank={{ type: "ftp_file" } as Condition} />
      </Heading>
      <ErrorNote error={check.error} />
      {result && (
        <Alert color={result.met ? "teal" : "yellow"} p="xs">
          {result.met
            ? t("All conditions hold for {date}.", { date: result.business_date })
            : t("A run for {date} would wait.", { date: result.business_date })}
        </Alert>
      )}
      {result?.runs_with_old_conditions?.map((id) => (
        <OldConditions key={id} id={id} onUpdated={() => check.mutate()} />
      ))}
      {entries.all.size ? (
        <DataTable
          rows={rows}
          columns={COLUMNS}
          keyOf={({ name }) => name}
          actions={({ name }) => <EntryActions entries={entries} name={name} />}
        />
      ) : (
        <Empty
          icon={IconChecklist}
          title={t("No conditions")}
          hint={t("A run can wait for a file, a row in a database, another job or a message.")}
        />
      )}
      {entries.draft && <ConditionDialog job={job} entries={entries} />}
    </div>
  );
}
