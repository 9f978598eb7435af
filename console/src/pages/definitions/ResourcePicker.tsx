import { MultiSelect } from "@mantine/core";
import { useAll } from "@/api/hooks";
import { t } from "@/i18n";
import type { Field } from "@/ui/SchemaForm";

type Listed = { list: "jobs" | "resources"; nothing: string };

export function NamesPicker({ list, nothing, value, onChange, ...field }: Field & Listed) {
  const names = useAll(list).data?.map(({ name }) => name);
  return (
    <MultiSelect
      {...field}
      searchable
      limit={100}
      nothingFoundMessage={nothing}
      data={names}
      value={(value ?? []) as string[]}
      onChange={(chosen) => onChange(chosen.length ? chosen : undefined)}
    />
  );
}

/** The resources that a job or a connection claims. */
export const ResourcePicker = (field: Field) => (
  <NamesPicker {...field} list="resources" nothing={t("No such resource")} />
);
