import {
  Autocomplete,
  Checkbox,
  Fieldset,
  MultiSelect,
  PasswordInput,
  Select,
  Stack,
  TagsInput,
  Textarea,
  TextInput,
} from "@mantine/core";
import { isNumber } from "lossless-json";
import { useState, type ReactNode } from "react";
import { exactNumber, parseJson, toJson } from "@/api/json";
import { t } from "@/i18n";
import { labelOf, resolve, type Definitions, type JsonSchema } from "./schema";

type Values = Record<string, unknown>;

export interface Field {
  label: string;
  description?: string;
  required?: boolean;
  readOnly?: boolean;
  value: unknown;
  /** Undefined removes the field, so that its default applies. */
  onChange: (value: unknown) => void;
}

/** How to show one field, where its schema is not enough. */
export interface FieldHint {
  label?: string;
  description?: string;
  hidden?: boolean;
  secret?: boolean;
  multiline?: boolean;
  suggestions?: string[];
  render?: (field: Field) => ReactNode;
}

interface Props<T> {
  schema: JsonSchema;
  /** What references point into: useApiSchemas(). */
  definitions?: Definitions;
  value: T;
  onChange: (value: T) => void;
  /** The fields to show, in order. By default, all. Those not shown keep their values. */
  only?: string[];
  hints?: Record<string, FieldHint>;
  readOnly?: boolean;
}

/** A form for an object, from its JSON Schema. Labels and descriptions go through `t`. */
export function SchemaForm<T extends object>({
  schema,
  definitions,
  value,
  onChange,
  only,
  hints,
  readOnly,
}: Props<T>) {
  const { properties = {}, required = [] } = resolve(schema, definitions);
  const names = (only ?? Object.keys(properties)).filter((name) => name in properties && !hints?.[name]?.hidden);
  function set(name: string, next: unknown) {
    const changed: Values = { ...value, [name]: next };
    if (next === undefined) delete changed[name];
    onChange(changed as T);
  }
  return (
    <Stack gap="sm">
      {names.map((name) => {
        const own = resolve(properties[name], definitions);
        const hint = hints?.[name] ?? {};
        const field: Field = {
          label: hint.label ?? labelOf(name),
          description: hint.description ?? (own.description && t(own.description)),
          required: required.includes(name),
          readOnly,
          value: (value as Values)[name],
          onChange: (next) => set(name, next),
        };
        return (
          <div key={name} data-field={name} style={{ display: "contents" }}>
            {hint.render ? hint.render(field) : control(field, own, hint, definitions)}
          </div>
        );
      })}
    </Stack>
  );
}

function control(field: Field, schema: JsonSchema, hint: FieldHint, definitions?: Definitions): ReactNode {
  const { value, onChange, ...common } = field;
  const placeholder = typeof schema.default === "object" ? "" : String(schema.default ?? "");
  const text = { ...common, placeholder, value: String(value ?? "") };
  const setText = (next: string | null) => onChange(next || undefined);
  const items = schema.items && resolve(schema.items, definitions);
  const suggestions = hint.suggestions ?? schema.examples?.map(String);

  if (schema.enum) {
    const pick = (chosen: string | null) => onChange(schema.enum!.find((each) => String(each) === chosen));
    return (
      <Select
        {...text}
        value={text.value || null}
        data={schema.enum.map(String)}
        clearable={!field.required}
        onChange={pick}
      />
    );
  }
  if (schema.type === "boolean") {
    const { label, description, readOnly } = field;
    const checked = Boolean(value ?? schema.default);
    return <Checkbox {...{ label, description, checked }} disabled={readOnly} onChange={() => onChange(!checked)} />;
  }
  if (schema.type === "integer" || schema.type === "number") {
    const read = (typed: string) => (isNumber(typed.trim()) ? exactNumber(typed.trim()) : undefined);
    return <ParsedInput {...field} placeholder={placeholder} read={read} complaint={t("Enter a number")} />;
  }
  if (schema.type === "string") {
    if (hint.multiline ?? schema["x-multiline"])
      return <Textarea {...text} autosize minRows={3} maxRows={12} onChange={(event) => setText(event.target.value)} />;
    if (hint.secret)
      return <PasswordInput {...text} autoComplete="new-password" onChange={(event) => setText(event.target.value)} />;
    if (suggestions) return <Autocomplete {...text} data={suggestions} onChange={setText} />;
    return <TextInput {...text} onChange={(event) => setText(event.target.value)} />;
  }
  if (items?.type === "string" || items?.enum?.every((each) => typeof each === "string")) {
    const list = {
      ...common,
      value: (value ?? []) as string[],
      onChange: (next: string[]) => onChange(next.length ? next : undefined),
    };
    return items.enum ? (
      <MultiSelect {...list} data={items.enum as string[]} />
    ) : (
      <TagsInput {...list} data={suggestions} splitChars={[]} />
    );
  }
  if (schema.properties) {
    return (
      <Fieldset legend={field.label}>
        <SchemaForm {...{ schema, definitions, onChange }} value={(value ?? {}) as Values} readOnly={field.readOnly} />
      </Fieldset>
    );
  }
  return <JsonInput {...field} />;
}

/** Any JSON value, with every digit kept. */
export function JsonInput(field: Field & { placeholder?: string }) {
  function read(typed: string) {
    try {
      return parseJson(typed);
    } catch {
      return undefined;
    }
  }
  return <ParsedInput {...field} multiline read={read} complaint={t("This is not valid JSON")} />;
}

type ParsedProps = Field & {
  read: (typed: string) => unknown;
  complaint: string;
  placeholder?: string;
  multiline?: boolean;
};

/** Shows what was typed until the value changes from outside. Text that cannot be read stops its <form> from submitting. */
function ParsedInput({ value, onChange, read, complaint, multiline, ...common }: ParsedProps) {
  const [typed, setTyped] = useState<{ text: string; json: string; bad: boolean }>();
  const current = typed?.json === toJson(value) ? typed : undefined;
  const props = {
    ...common,
    value: current?.text ?? (value == null ? "" : toJson(value, 2)),
    error: current?.bad && complaint,
    ref: (input: HTMLInputElement | HTMLTextAreaElement | null) =>
      input?.setCustomValidity(current?.bad ? complaint : ""),
    onChange({ target: { value: text } }: { target: { value: string } }) {
      const next = read(text);
      const bad = next === undefined && text.trim() !== "";
      setTyped({ text, json: toJson(bad ? value : next), bad });
      if (!bad) onChange(next);
    },
  };
  if (!multiline) return <TextInput {...props} inputMode="decimal" />;
  return <Textarea {...props} autosize minRows={2} maxRows={14} spellCheck={false} classNames={{ input: "mono" }} />;
}
