import "./settings.css";
import { Autocomplete, Group, NativeSelect, Text, TextInput, Title } from "@mantine/core";
import { useState, type ReactNode } from "react";
import { useAll } from "@/api/hooks";
import { t } from "@/i18n";
import { CodeEditor } from "@/ui/CodeEditor";
import { optionsOf } from "@/ui/inputs";
import { useApiSchemas } from "@/ui/schema";
import { SchemaForm, type Field, type FieldHint } from "@/ui/SchemaForm";
import { Loading } from "@/ui/states";

type StructProps<T> = {
  struct: string;
  value: T;
  onChange: (value: T) => void;
  fields: Record<string, FieldHint>;
  readOnly?: boolean;
};

/** Those of `fields` that one of the API's structs has, in two columns. */
export function StructFields<T extends object>({ struct, fields, ...form }: StructProps<T>) {
  const definitions = useApiSchemas();
  if (!definitions) return <Loading />;
  return (
    <div className="struct-fields">
      <SchemaForm
        {...form}
        schema={definitions[struct]}
        definitions={definitions}
        only={Object.keys(fields)}
        hints={fields}
      />
    </div>
  );
}

/** One of `labels`. An absent value is shown as `fallback`. */
export const choice = (label: string, labels: Record<string, string>, fallback = "", description = ""): FieldHint => ({
  label,
  description,
  render: ({ value, onChange, readOnly, ...field }) => (
    <NativeSelect
      {...field}
      disabled={readOnly}
      data={optionsOf(labels)}
      value={String(value ?? fallback)}
      onChange={(event) => onChange(event.target.value || undefined)}
    />
  ),
});

type Listed = "calendars" | "connections" | "jobs" | "projects" | "snippets";

function NamePicker({ list, value, onChange, ...field }: Field & { list: Listed }) {
  const names = useAll(list).data?.map(({ name }) => name);
  return (
    <Autocomplete
      {...field}
      limit={100}
      data={names}
      value={String(value ?? "")}
      onChange={(name) => onChange(name || undefined)}
    />
  );
}

export const picker = (label: string, list: Listed, description?: string): FieldHint => ({
  label,
  description,
  render: (field) => <NamePicker {...field} list={list} />,
});

export const ZONES = [...new Set(["UTC", ...Intl.supportedValuesOf("timeZone")])];

export const sqlField = (label: string, description?: string): FieldHint => ({
  label,
  description,
  render: ({ value, ...field }) => (
    <div className="whole-row">
      <CodeEditor {...field} language="sql" value={String(value ?? "")} />
    </div>
  ),
});

const UNITS = { S: t("seconds"), M: t("minutes"), H: t("hours") };
const SIMPLE_DURATION = /^PT([\d.]*)([SMH])$/;

/** A number and a unit. A duration that is written any other way stays text. */
function DurationInput({ value, onChange, fallback, ...field }: Field & { fallback: string }) {
  const [, usual = "", usualUnit = "S"] = SIMPLE_DURATION.exec(fallback) ?? [];
  const parts = SIMPLE_DURATION.exec(String(value));
  const [chosen, setChosen] = useState(parts?.[2] ?? usualUnit);
  if (value && !parts)
    return (
      <TextInput {...field} value={String(value)} onChange={(event) => onChange(event.target.value || undefined)} />
    );
  const [amount, unit] = [parts?.[1] ?? "", parts?.[2] ?? chosen];
  function set(nextAmount: string, nextUnit: string) {
    setChosen(nextUnit);
    onChange(nextAmount ? `PT${nextAmount}${nextUnit}` : undefined);
  }
  return (
    <TextInput
      {...field}
      inputMode="decimal"
      pattern="\d+(\.\d+)?"
      placeholder={unit === usualUnit ? usual : ""}
      value={amount}
      onChange={(event) => /^[\d.]*$/.test(event.target.value) && set(event.target.value, unit)}
      rightSectionWidth={92}
      rightSection={
        <select
          className="unit-select"
          aria-label={t("Unit")}
          value={unit}
          onChange={(event) => set(amount || usual, event.target.value)}
        >
          {optionsOf(UNITS).map(({ value, label }) => (
            <option key={value} value={value}>
              {label}
            </option>
          ))}
        </select>
      }
    />
  );
}

export const duration = (label: string, fallback: string, description = ""): FieldHint => ({
  label,
  description,
  render: (field) => <DurationInput {...field} fallback={fallback} />,
});

export function durationInWords(iso: string): string {
  const [, amount, unit] = SIMPLE_DURATION.exec(iso) ?? [];
  if (!unit) return iso;
  return unit === "S"
    ? t("{s} s", { s: amount })
    : unit === "M"
      ? t("{m} min", { m: amount })
      : t("{h} h", { h: amount });
}

export function Heading({ title, hint, children }: { title: string; hint?: string; children?: ReactNode }) {
  return (
    <Group gap="xs" align="end">
      <div style={{ flex: "1 1 180px" }}>
        <Title order={2} fz={14}>
          {title}
        </Title>
        {hint && (
          <Text size="sm" c="dimmed">
            {hint}
          </Text>
        )}
      </div>
      {children}
    </Group>
  );
}
