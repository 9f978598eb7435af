import { Badge, Text, Textarea } from "@mantine/core";
import { IconVariable } from "@tabler/icons-react";
import type { Schemas } from "@/api/client";
import { useAll } from "@/api/hooks";
import { toJson } from "@/api/json";
import { t } from "@/i18n";
import { Collection } from "@/pages/collection/Collection";
import { choice, secret, StructForm } from "@/pages/collection/fields";
import { omit, type FormProps, type Kind } from "@/pages/collection/kind";
import { CodeEditor } from "@/ui/CodeEditor";
import type { FieldHint } from "@/ui/SchemaForm";
import { schemeOf } from "./schemes";

type Item = Schemas["ParameterItem"];
type Parameter = Schemas["Parameter"];

const DATED = ["calendar", "format"];
const TYPES: Record<Parameter["type"], { label: string; example?: string; options?: string[] }> = {
  string: { label: t("Text") },
  boolean: { label: t("True or false"), example: "true" },
  integer: { label: t("Integer"), example: "100" },
  decimal: { label: t("Decimal"), example: "12.50" },
  date: { label: t("Date"), example: "T-1, 2027-01-04", options: DATED },
  trade_date: { label: t("Trade date"), example: "T-1, M -1", options: DATED },
  time: { label: t("Time"), example: "15:30", options: ["format"] },
  datetime: { label: t("Date and time"), example: "T-1 15:30", options: DATED },
  list: { label: t("List"), example: '["SH", "SZ"]' },
  map: { label: t("Map"), example: '{"market": "SH"}' },
  sql: { label: t("SQL query"), options: ["connection"] },
  snippet: { label: t("Snippet"), example: "name, name@3" },
  secret: { label: t("Secret") },
};

const asText = (value: unknown) => (typeof value === "string" || value == null ? (value ?? "") : toJson(value));

/** The server reads text as the parameter's type, so a number keeps every digit. */
function valueField(type: Parameter["type"], item?: Item): FieldHint {
  if (type === "secret")
    return {
      ...secret({ stored: item?.type === type && item.has_value }),
      description: t("Stored encrypted and never shown again"),
    };
  const { example } = TYPES[type];
  return {
    description: example ? t("Such as {example}", { example }) : "",
    render: ({ value, onChange, ...field }) =>
      type === "sql" ? (
        <CodeEditor {...field} language="sql" value={asText(value)} onChange={(text) => onChange(text || undefined)} />
      ) : (
        <Textarea
          {...field}
          autosize
          maxRows={12}
          value={asText(value)}
          onChange={(event) => onChange(event.target.value || undefined)}
        />
      ),
  };
}

function Form({ onChange, ...props }: FormProps<Item, Parameter>) {
  const { type } = props.value;
  const calendars = useAll("calendars").data ?? [];
  const databases =
    useAll("connections").data?.filter(({ url }) => !/^(s?ftp|smtp)/.test(schemeOf(url)?.name ?? "")) ?? [];
  function change(next: Parameter) {
    const unused = [...DATED, "connection"].filter((option) => !TYPES[next.type].options?.includes(option));
    // A secret must not turn into a value that is shown and kept.
    if (type === "secret" && next.type !== type) unused.push("value");
    onChange(omit(next, ...unused));
  }
  return (
    <StructForm
      {...props}
      onChange={change}
      struct="Parameter"
      only={["type", "value", ...(TYPES[type].options ?? []), "description", "required"]}
      hints={{
        type: choice(
          Object.entries(TYPES).map(([value, { label }]) => ({ value, label })),
          true,
        ),
        value: valueField(type, props.item),
        calendar: choice(calendars.map(({ name }) => name)),
        connection: {
          ...choice(
            databases.map(({ name }) => name),
            true,
          ),
          description: "",
        },
      }}
    />
  );
}

function shownValue({ type, value, has_value }: Item) {
  if (!has_value) return null;
  return type === "secret" ? (
    <Badge color="gray">{t("Stored")}</Badge>
  ) : (
    <Text className="mono" fz={12} lineClamp={2}>
      {asText(value)}
    </Text>
  );
}

const parameters: Kind<Item, Parameter> = {
  path: "parameters",
  title: t("Shared parameters"),
  newLabel: t("New parameter"),
  nameHint: t("Letters, digits and _, starting with no digit"),
  empty: {
    icon: IconVariable,
    title: t("No shared parameters yet"),
    hint: t("A shared parameter gives the same value or secret to every job that lists it."),
  },
  role: "author",
  columns: [
    { label: t("Type"), cell: ({ type }) => TYPES[type as Parameter["type"]]?.label },
    { label: t("Value"), width: "34%", cell: shownValue },
    { label: t("Description"), width: "30%", cell: (item) => item.description },
  ],
  blank: { type: "string" },
  Form,
  withoutSecrets: (value) => (value.type === "secret" ? omit(value, "value") : value),
  removable: () => true,
};

export default function Parameters() {
  return <Collection kind={parameters} />;
}
