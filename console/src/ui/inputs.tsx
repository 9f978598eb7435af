import { Select, TextInput, type TextInputProps } from "@mantine/core";
import { IconSearch } from "@tabler/icons-react";
import { useAll } from "@/api/hooks";
import { t } from "@/i18n";
import { useQueryParam } from "@/shell/location";

type TextProps = Omit<TextInputProps, "onChange"> & { onChange: (text: string) => void };

/** Without a `max`, a browser takes six digits for the year. */
export function DateInput({ onChange, ...props }: TextProps) {
  return <TextInput type="date" max="9998-12-31" {...props} onChange={(event) => onChange(event.target.value)} />;
}

export function SearchInput({ onChange, placeholder = t("Search"), ...props }: TextProps) {
  return (
    <TextInput
      w={220}
      aria-label={props.label ? undefined : placeholder}
      placeholder={placeholder}
      leftSection={<IconSearch size={14} />}
      {...props}
      onChange={(event) => onChange(event.target.value)}
    />
  );
}

/** Sets `job` in the address. */
export function JobFilter() {
  const [job, setJob] = useQueryParam("job");
  const names = useAll("jobs").data?.map(({ name }) => name) ?? [];
  return (
    <Select
      aria-label={t("Job")}
      placeholder={t("Any job")}
      searchable
      clearable
      limit={100}
      data={job && !names.includes(job) ? [job, ...names] : names}
      value={job || null}
      onChange={setJob}
    />
  );
}

export const optionsOf = (labels: Record<string, string>) =>
  Object.entries(labels).map(([value, label]) => ({ value, label }));
