import { Badge, Text } from "@mantine/core";
import { IconVariable } from "@tabler/icons-react";
import type { Schemas } from "@/api/client";
import { useAll } from "@/api/hooks";
import { valueInWords } from "@/api/json";
import { t } from "@/i18n";
import { Collection } from "@/pages/collection/Collection";
import { choice, secret, StructForm } from "@/pages/collection/fields";
import { omit, type FormProps, type Kind } from "@/pages/collection/kind";
import { useOwnerField } from "@/pages/collection/rights";
import { TYPE_CHOICES, TYPES, valueField } from "@/pages/job-settings/parameterTypes";
import { schemeOf } from "./schemes";

type Item = Schemas["ParameterItem"];
type Parameter = Schemas["Parameter"];

function Form({ onChange, ...props }: FormProps<Item, Parameter>) {
  const { type } = props.value;
  const project = useOwnerField(props.value.project);
  const calendars = useAll("calendars").data ?? [];
  const databases =
    useAll("connections").data?.filter(({ url }) => !/^(s?ftp|smtp)/.test(schemeOf(url)?.name ?? "")) ?? [];
  const secretField = {
    ...secret({ stored: props.item?.type === type && props.item.has_value }),
    description: t("Stored encrypted and never shown again"),
  };
  // Above all, a secret must not turn into a value that is shown and kept.
  const change = (next: Parameter) =>
    onChange(next.type === type ? next : omit(next, "value", ...(TYPES[type].options ?? [])));
  return (
    <StructForm
      {...props}
      onChange={change}
      struct="Parameter"
      only={["type", "value", ...(TYPES[type].options ?? []), "description", "project", "required"]}
      hints={{
        project,
        type: choice(TYPE_CHOICES, true),
        value: type === "secret" ? secretField : valueField(type, t("Value")),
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
      {valueInWords(value)}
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
  projectOf: ({ project }) => project,
  columns: [
    { label: t("Type"), cell: ({ type }) => TYPES[type as Parameter["type"]]?.label },
    { label: t("Value"), width: "34%", cell: shownValue },
    { label: t("Description"), width: "30%", cell: (item) => item.description },
    { label: t("Project"), cell: ({ project }) => project },
  ],
  blank: { type: "string" },
  Form,
  withoutSecrets: (value) => (value.type === "secret" ? omit(value, "value") : value),
  removable: () => true,
};

export default function Parameters() {
  return <Collection kind={parameters} />;
}
