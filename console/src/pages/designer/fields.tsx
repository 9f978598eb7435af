import { Autocomplete, Button, Combobox, Group, Input, Select, Stack, Textarea, TextInput } from "@mantine/core";
import { IconPlus, IconX } from "@tabler/icons-react";
import { createContext, useContext, useState, type ReactNode } from "react";
import type { Fault } from "@/api/faults";
import { t } from "@/i18n";
import { IconButton } from "@/ui/controls";
import type { Editor, Entry, EntryKind } from "./editor";

/** `names` are what an expression may use: parameters, outputs and `run`. */
export const PanelContext = createContext({ job: "", readOnly: false, names: [] as string[], faults: [] as Fault[] });

/** What is wrong with an input or attribute of the selected node, by its name. */
export function useErrorAt() {
  const { faults } = useContext(PanelContext);
  return (name: string) => faults.find(({ fields }) => fields.slice(1).includes(name))?.atField; // after the node's id
}

export interface TextProps {
  value: string;
  onChange: (text: string) => void;
  label?: string;
  "aria-label"?: string;
  description?: string;
  placeholder?: string;
  required?: boolean;
  error?: string;
}

/** Suggests `options`, or after "${" the names that an expression may use. */
export function TextField({ options = [], ...field }: TextProps & { options?: string[] }) {
  const { readOnly, names } = useContext(PanelContext);
  const [, before, begun] = /^(.*\$\{)([\p{L}\d_.]*)$/u.exec(field.value) ?? [];
  const suggested = before
    ? names.filter((name) => name.startsWith(begun)).map((name) => `${before}${name}}`)
    : options.filter(
        (option) => options.includes(field.value) || option.toLowerCase().includes(field.value.toLowerCase()),
      );
  return (
    <Autocomplete
      {...field}
      readOnly={readOnly}
      spellCheck={false}
      data={[...new Set(suggested)]}
      filter={({ options }) => options}
      limit={50}
      rightSection={options.length > 0 && <Combobox.Chevron />}
      rightSectionPointerEvents="none"
    />
  );
}

export function LinesField({ onChange, ...field }: TextProps) {
  const { readOnly } = useContext(PanelContext);
  return (
    <Textarea
      {...field}
      readOnly={readOnly}
      autosize
      maxRows={10}
      spellCheck={false}
      onChange={(event) => onChange(event.target.value)}
    />
  );
}

/** One of `options`. A value that is none of them, such as an expression, is shown and kept. */
export function Choice({ options, value, onChange, ...field }: TextProps & { options: Record<string, string> }) {
  const { readOnly } = useContext(PanelContext);
  const data = Object.entries({ ...(value && !(value in options) && { [value]: value }), ...options });
  return (
    <Select
      {...field}
      readOnly={readOnly}
      allowDeselect={!field.required}
      data={data.map(([value, label]) => ({ value, label }))}
      value={value || null}
      onChange={(chosen) => onChange(chosen ?? "")}
    />
  );
}

/** For a value whose half-typed forms must not be applied. `onChange` may return a complaint. */
export function SettledField({
  value,
  onChange,
  ...field
}: Omit<TextProps, "onChange"> & { onChange: (text: string) => string | void }) {
  const { readOnly } = useContext(PanelContext);
  const [typed, setTyped] = useState<string>();
  const [error, setError] = useState<string>();
  function settle() {
    const complaint = (typed !== undefined && typed.trim() !== value && onChange(typed.trim())) || undefined;
    setError(complaint);
    if (!complaint) setTyped(undefined);
  }
  return (
    <TextInput
      {...field}
      {...{ readOnly, error }}
      value={typed ?? value}
      onChange={(event) => setTyped(event.target.value)}
      onBlur={settle}
      onKeyDown={(event) => event.key === "Enter" && settle()}
    />
  );
}

export function Section({ title, open, children }: { title: string; open?: boolean; children: ReactNode }) {
  const [startsOpen] = useState(open);
  return (
    <details className="section" open={startsOpen}>
      <summary>{title}</summary>
      <Stack gap="sm" pb="sm">
        {children}
      </Stack>
    </details>
  );
}

export function Entries({ editor, kind, ...rest }: { editor: Editor; kind: EntryKind; example: string; hint: string }) {
  return (
    <NamedValues
      {...rest}
      nameLabel={t("Variable")}
      rows={editor.entries(kind)}
      onChange={(rows) => editor.setEntries(kind, rows)}
    />
  );
}

type RowsProps = {
  rows: Entry[];
  onChange: (rows: Entry[]) => void;
  nameLabel: string;
  example: string;
  hint?: string;
};

export function NamedValues({ rows, onChange, nameLabel, example, hint }: RowsProps) {
  const { readOnly } = useContext(PanelContext);
  const change = (index: number, part: Partial<Entry>) => onChange(rows.with(index, { ...rows[index], ...part }));
  return (
    <Stack gap={6}>
      {hint && <Input.Description>{hint}</Input.Description>}
      {rows.map(({ name, value }, index) => (
        <div key={index} className="named-value">
          <TextField
            aria-label={nameLabel}
            placeholder={nameLabel}
            value={name}
            onChange={(name) => change(index, { name })}
          />
          <TextField
            aria-label={t("Value")}
            placeholder={example}
            value={value}
            onChange={(value) => change(index, { value })}
          />
          {!readOnly && (
            <IconButton label={t("Remove")} icon={IconX} onClick={() => onChange(rows.toSpliced(index, 1))} />
          )}
        </div>
      ))}
      {!readOnly && (
        <Group>
          <Button
            variant="default"
            size="compact-sm"
            leftSection={<IconPlus size={13} />}
            onClick={() => onChange([...rows, { name: "", value: "" }])}
          >
            {t("Add")}
          </Button>
        </Group>
      )}
    </Stack>
  );
}
