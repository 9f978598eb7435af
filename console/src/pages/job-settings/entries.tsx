/** A job's named entries: its parameters, triggers and conditions. */

import { Group, Text, TextInput } from "@mantine/core";
import { IconPencil, IconTrash } from "@tabler/icons-react";
import { useState, type ReactNode } from "react";
import { notifyError, useGet } from "@/api/hooks";
import { t } from "@/i18n";
import { useCan } from "@/shell/session";
import { FormDialog, IconButton, NewButton } from "@/ui/controls";
import { useUnsaved } from "@/ui/unsaved";
import { useJobSave, type Job } from "./editing";

type Section = "parameters" | "triggers" | "conditions";
export type Entry<S extends Section> = NonNullable<Job[S]>[string];
type Draft<S extends Section> = { name: string; value: Entry<S>; before?: Entry<S> };

const entriesOf = <S extends Section>(job: Job, section: S) =>
  new Map(Object.entries(job[section] ?? {}) as [string, Entry<S>][]);

export function useEntries<S extends Section>(job: string, section: S) {
  const [kept, keep] = useUnsaved<Draft<S>>(`job/${job}/${section}`);
  // An entry that was only opened is not kept, or it would come back later with the values of that time.
  const [opened, setOpened] = useState<Draft<S>>();
  const definition = useGet("jobs/{job}", { path: { job } }, { refetchInterval: 5000 });
  const canEdit = useCan("author");
  function setDraft(next: Draft<S> | undefined) {
    setOpened(undefined);
    keep(next);
  }
  async function open(name: string) {
    const { data, error } = await definition.refetch();
    const value = entriesOf(data ?? {}, section).get(name);
    if (error) notifyError(error);
    else setOpened(value && { name, value, before: value });
  }
  const all = entriesOf(definition.data ?? {}, section);
  return { job, section, all, canEdit, draft: canEdit ? (kept ?? opened) : undefined, setDraft, open };
}
export type Entries<S extends Section> = ReturnType<typeof useEntries<S>>;

/** With no value, the entry is deleted. */
function changeOf<S extends Section>(section: S, name: string, before?: Entry<S>, value?: Entry<S>) {
  function write(job: Job) {
    const entries = entriesOf(job, section);
    if (value) entries.set(name, value);
    else entries.delete(name);
    return { ...job, [section]: Object.fromEntries(entries) };
  }
  return { before, read: (job: Job) => entriesOf(job, section).get(name), write };
}

export function AddEntry<S extends Section>({
  entries,
  label,
  blank,
}: {
  entries: Entries<S>;
  label: string;
  blank: Entry<S>;
}) {
  if (!entries.canEdit) return null;
  return <NewButton onClick={() => entries.setDraft({ name: "", value: blank })}>{label}</NewButton>;
}

export function EntryActions<S extends Section>({ entries, name }: { entries: Entries<S>; name: string }) {
  const [deleting, setDeleting] = useState(false);
  const value = entries.all.get(name);
  const close = () => setDeleting(false);
  const { action, conflict } = useJobSave(entries.job, () => changeOf(entries.section, name, value), close);
  if (!entries.canEdit || !value) return null;
  return (
    <Group gap={2} wrap="nowrap" justify="end">
      <IconButton label={t("Edit {name}", { name })} icon={IconPencil} onClick={() => entries.open(name)} />
      <IconButton label={t("Delete {name}", { name })} icon={IconTrash} onClick={() => setDeleting(true)} />
      {deleting && (
        <FormDialog danger title={t("Delete {name}", { name })} submit={t("Delete")} action={action} onClose={close}>
          <Text size="sm">{t("Runs that already exist are kept.")}</Text>
          {conflict}
        </FormDialog>
      )}
    </Group>
  );
}

interface DialogProps<S extends Section> {
  entries: Entries<S>;
  newTitle: string;
  size: string;
  /** Sent with the entry but never kept in the browser. */
  secret?: Partial<Entry<S>>;
  /** Shown next to the name. */
  kind: ReactNode;
  children: ReactNode;
}

export function EntryDialog<S extends Section>({ entries, newTitle, size, secret, kind, children }: DialogProps<S>) {
  const draft = entries.draft!;
  const name = draft.name.trim();
  const close = () => entries.setDraft(undefined);
  const { action, conflict } = useJobSave(
    entries.job,
    () => changeOf(entries.section, name, draft.before, { ...draft.value, ...secret }),
    close,
  );
  const taken = !draft.before && entries.all.has(name) && !action.isPending;
  return (
    <FormDialog
      title={draft.before ? t("Edit {name}", { name }) : newTitle}
      submit={t("Save")}
      size={size}
      action={action}
      disabled={taken}
      onClose={close}
    >
      <div className="two-columns">
        <TextInput
          required
          data-autofocus={!draft.before || undefined}
          name="name"
          label={t("Name")}
          readOnly={!!draft.before}
          variant={draft.before && "filled"}
          error={taken && t("This name is taken")}
          value={draft.name}
          onChange={(event) => entries.setDraft({ ...draft, name: event.target.value })}
        />
        {kind}
      </div>
      {children}
      {conflict}
    </FormDialog>
  );
}
