/** What the forms for a job's parameters and for shared ones have in common. */

import { Textarea, TextInput } from "@mantine/core";
import type { Schemas } from "@/api/client";
import { valueInWords } from "@/api/json";
import { t } from "@/i18n";
import { JsonInput, type FieldHint } from "@/ui/SchemaForm";
import { choice, picker, sqlField } from "./fields";

export type ParameterType = Schemas["Parameter"]["type"];

const DATED = ["calendar", "format"];
/** `options` are the fields that only some types have. */
export const TYPES: Record<ParameterType, { label: string; example?: string; options?: string[] }> = {
  string: { label: t("Text") },
  boolean: { label: t("True or false") },
  integer: { label: t("Integer"), example: "100" },
  decimal: { label: t("Decimal"), example: "12.50" },
  date: { label: t("Date"), example: "T-1, M -1, 2027-01-04", options: DATED },
  trade_date: { label: t("Trade date"), example: "T-1, M -1, 2027-01-04", options: DATED },
  time: { label: t("Time"), example: "15:30", options: ["format"] },
  datetime: { label: t("Date and time"), example: "T-1 15:30", options: DATED },
  list: { label: t("List") },
  map: { label: t("Map") },
  sql: { label: t("SQL query"), options: ["connection", "shape"] },
  snippet: { label: t("Snippet") },
  secret: { label: t("Secret") },
};

export const TYPE_CHOICES = Object.entries(TYPES).map(([value, { label }]) => ({ value, label }));
export const hasOption = (type: string, option: string) => !!TYPES[type as ParameterType].options?.includes(option);

/** For any type but a secret. The server reads text as the parameter's type, so a number keeps every digit. */
export function valueField(type: ParameterType, label: string): FieldHint {
  if (type === "sql")
    return sqlField(t("SQL query"), t("With no shape, one row gives its first column, and others a list of maps"));
  if (type === "snippet") return picker(t("Snippet"), "snippets", t("A name, or name@version"));
  if (type === "boolean") return choice(label, { "": t("None"), true: "true", false: "false" });
  if (type === "list" || type === "map")
    return {
      label,
      description: "JSON",
      render: (field) => (
        <JsonInput key={type} {...field} placeholder={type === "list" ? '["a", "b"]' : '{"name": "value"}'} />
      ),
    };
  const Input = type === "string" ? Textarea : TextInput;
  const { example } = TYPES[type];
  return {
    label,
    description: example ? t("Such as {example}", { example }) : "",
    render: ({ value, onChange, ...field }) => (
      <Input
        {...field}
        value={valueInWords(value)}
        onChange={({ target }: { target: { value: string } }) => onChange(target.value || undefined)}
      />
    ),
  };
}

export const shapeField = (): FieldHint =>
  choice(
    t("Shape"),
    { "": t("None"), value: "value", row: "row", rows: "rows" },
    "",
    t("One value, one map or a list of maps"),
  );
