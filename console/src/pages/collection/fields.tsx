import { Checkbox, PasswordInput, Select, Stack, Textarea } from "@mantine/core";
import { t } from "@/i18n";
import { useApiSchemas } from "@/ui/schema";
import { SchemaForm, type Field, type FieldHint } from "@/ui/SchemaForm";
import { Loading } from "@/ui/states";
import type { FormProps } from "./kind";

type StructProps<Value> = Omit<FormProps<unknown, Value>, "name"> & {
  struct: string;
  only: string[];
  hints?: Record<string, FieldHint>;
};

/** Some fields of one of the API's structs. */
export function StructForm<Value extends object>({
  struct,
  value,
  onChange,
  only,
  hints,
  readOnly,
}: StructProps<Value>) {
  const definitions = useApiSchemas();
  if (!definitions) return <Loading />;
  return <SchemaForm schema={definitions[struct]} {...{ definitions, value, onChange, only, hints, readOnly }} />;
}

type Choice = string | { value: string; label: string };

export const choice = (data: Choice[], required = false): FieldHint => ({
  render: ({ value, onChange, ...field }) => (
    <Select
      {...field}
      required={required}
      searchable={data.length > 15}
      limit={300}
      clearable={!required}
      allowDeselect={false}
      data={data}
      value={(value as string) ?? null}
      onChange={(chosen) => onChange(chosen ?? undefined)}
    />
  ),
});

type SecretOptions = { stored?: boolean; multiline?: boolean; removable?: boolean };

/** A value that the server never shows. Leaving it out keeps the stored one, and an empty one drops it. */
export const secret = (options: SecretOptions): FieldHint => ({
  render: (field) => <SecretInput {...field} {...options} />,
});

function SecretInput({ value, onChange, stored, multiline, removable = true, ...field }: Field & SecretOptions) {
  const dropped = value === "";
  const input = {
    ...field,
    value: (value as string) ?? "",
    disabled: dropped,
    placeholder: stored && !dropped ? (field.readOnly ? t("Stored") : t("Stored. Leave it empty to keep it")) : "",
    onChange: (event: { target: { value: string } }) => onChange(event.target.value || undefined),
  };
  return (
    <Stack gap={6}>
      {multiline ? (
        <Textarea {...input} autosize minRows={2} maxRows={6} autoComplete="off" spellCheck={false} />
      ) : (
        <PasswordInput {...input} autoComplete="new-password" />
      )}
      {stored && removable && !field.readOnly && (
        <Checkbox
          label={t("Remove the stored one")}
          checked={dropped}
          onChange={() => onChange(dropped ? undefined : "")}
        />
      )}
    </Stack>
  );
}
