import { MultiSelect } from "@mantine/core";
import { useAll } from "@/api/hooks";
import { t } from "@/i18n";
import type { Field } from "@/ui/SchemaForm";

/** The resources that a job or a connection claims. */
export function ResourcePicker({ value, onChange, ...field }: Field) {
  const names = useAll("resources").data?.map(({ name }) => name);
  return (
    <MultiSelect
      {...field}
      searchable
      nothingFoundMessage={t("No such resource")}
      data={names}
      value={(value ?? []) as string[]}
      onChange={(chosen) => onChange(chosen.length ? chosen : undefined)}
    />
  );
}
