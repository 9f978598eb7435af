import "./collection.css";
import { Alert, Button, Drawer, Group, Text, TextInput } from "@mantine/core";
import { useQuery, type UseQueryResult } from "@tanstack/react-query";
import { useEffect, useState } from "react";
import { useAction, useAll } from "@/api/hooks";
import { t } from "@/i18n";
import { useQueryParam } from "@/shell/location";
import { ErrorNote, Loaded } from "@/ui/states";
import { useUnsaved } from "@/ui/unsaved";
import { read, save, Stale, write, type Based, type Kind, type Named } from "./kind";
import { useEditing } from "./rights";

/** No name holds this character. */
export const NEW = "*";

type Draft<Value> = Based<Value> & Named;

export const useItems = <Item extends Named, Value>(kind: Kind<Item, Value>) =>
  useAll(kind.path, {}, { refetchInterval: kind.refetchInterval }) as UseQueryResult<unknown> as UseQueryResult<Item[]>;

/** Open while the address has ?edit=NAME, so that a reload returns to it. */
export function Editor<Item extends Named, Value>({ kind }: { kind: Kind<Item, Value> }) {
  const [name, edit] = useQueryParam("edit");
  const { canCreate, canChange } = useEditing(kind);
  const item = useItems(kind).data?.find((each) => each.name === name);
  const readOnly = !(name === NEW ? canCreate : canChange(item));
  if (!name || (readOnly && name === NEW)) return null;
  return <Panel key={`${name} ${readOnly}`} kind={kind} name={name} readOnly={readOnly} onClose={() => edit(null)} />;
}

type PanelProps<Item extends Named, Value> = {
  kind: Kind<Item, Value>;
  name: string;
  readOnly: boolean;
  onClose: () => void;
};

function Panel<Item extends Named, Value>({ kind, name, readOnly, onClose }: PanelProps<Item, Value>) {
  const isNew = name === NEW;
  const item = useItems(kind).data?.find((each) => each.name === name);
  const stored = useQuery({
    queryKey: [kind.path, name, "edit"],
    queryFn: () => read(kind, name),
    enabled: !isNew,
    gcTime: 0,
  });
  const [kept, keep] = useUnsaved<Draft<Value>>(`${kind.path}/${name}`);
  // Only this copy, which is in memory, holds secrets.
  const [typed, setTyped] = useState(readOnly ? undefined : kept);
  const [restored, setRestored] = useState(!!typed);
  const draft = typed ?? (isNew ? { name: "", value: kind.blank } : stored.data && { ...stored.data, name });

  const [opener] = useState(document.activeElement as HTMLElement | null);
  useEffect(() => () => opener?.focus(), [opener]);

  function change(next: Draft<Value> | undefined) {
    setTyped(next);
    keep(next && { ...next, value: kind.withoutSecrets(next.value) });
  }
  const saving = useAction(
    (overwrite: boolean) => (overwrite ? write(kind, name, draft!.value) : save(kind, draft!.name.trim(), draft!)),
    {
      inline: true,
      done: t("Saved"),
      onWaiting: () => keep(undefined),
      onSuccess() {
        keep(undefined);
        onClose();
      },
    },
  );
  function discard() {
    change(undefined);
    setRestored(false);
    saving.reset();
    if (!isNew) void stored.refetch();
  }

  const form = (shown: Draft<Value>) => (
    <form
      className="fills"
      onSubmit={(event) => {
        event.preventDefault();
        if (!readOnly && !saving.isPending) saving.mutate(false);
      }}
    >
      <div className="page-body">
        {restored && (
          <Alert color="yellow" p="xs">
            {t("These are your unsaved changes. Passwords and other secrets are not kept with them.")}
          </Alert>
        )}
        {isNew && (
          <TextInput
            data-autofocus
            required
            name="name"
            label={t("Name")}
            description={kind.nameHint ?? t("Letters, digits, - and _")}
            value={shown.name}
            onChange={(event) => change({ ...shown, name: event.target.value })}
          />
        )}
        <kind.Form
          name={shown.name.trim()}
          item={item}
          readOnly={readOnly}
          value={shown.value}
          onChange={(value) => change({ ...shown, value })}
        />
      </div>
      {!readOnly && (
        <div className="editor-footer">
          {saving.error instanceof Stale ? (
            <Alert color="yellow" p="xs">
              <Text size="sm">
                {t("Someone else changed or deleted this while you were editing. Nothing was saved.")}
              </Text>
              <Group gap="xs" mt="xs">
                <Button variant="default" onClick={discard}>
                  {t("Load their version")}
                </Button>
                <Button variant="default" onClick={() => saving.mutate(true)}>
                  {t("Replace it with mine")}
                </Button>
              </Group>
            </Alert>
          ) : (
            <ErrorNote error={saving.error} />
          )}
          <Group gap="xs" justify="end">
            {typed && (
              <Button variant="subtle" color="gray" mr="auto" onClick={discard}>
                {t("Discard changes")}
              </Button>
            )}
            <Button type="submit" loading={saving.isPending} disabled={!typed || !shown.name.trim()}>
              {isNew ? t("Create") : t("Save")}
            </Button>
          </Group>
        </div>
      )}
    </form>
  );

  return (
    <Drawer
      opened
      position="right"
      size={kind.wide ? 860 : 500}
      title={isNew ? kind.newLabel : name}
      onClose={onClose}
      closeOnClickOutside={!typed}
      closeButtonProps={{ "aria-label": t("Close") }}
      overlayProps={{ backgroundOpacity: 0.25 }}
      classNames={{ content: "editor-panel" }}
    >
      {draft ? form(draft) : <Loaded query={stored}>{() => null}</Loaded>}
    </Drawer>
  );
}
