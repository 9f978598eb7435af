import { Anchor, Button, Text, TextInput } from "@mantine/core";
import { IconCornerDownRight, IconPencil, IconPlus, IconSearch, IconTrash } from "@tabler/icons-react";
import { useState, type ReactNode } from "react";
import { Link } from "wouter";
import { request } from "@/api/client";
import { useAction } from "@/api/hooks";
import { t } from "@/i18n";
import { useQueryParam } from "@/shell/location";
import { useCan } from "@/shell/session";
import { FormDialog, IconButton } from "@/ui/controls";
import { Page } from "@/ui/Page";
import { Empty, Loaded } from "@/ui/states";
import { DataTable } from "./DataTable";
import { Editor, NEW, useItems } from "./Editor";
import type { Kind, Named } from "./kind";

type Props<Item extends Named, Value> = { kind: Kind<Item, Value>; beside?: ReactNode; actions?: ReactNode };

/** A searchable list, with an editor for the name in the address. */
export function Collection<Item extends Named, Value>({ kind, beside, actions }: Props<Item, Value>) {
  const items = useItems(kind);
  const [text, setText] = useQueryParam("text");
  const [, edit] = useQueryParam("edit");
  const [removing, setRemoving] = useState<string>();
  const canChange = useCan(kind.role);
  const matches = (item: Item) =>
    Object.values(item)
      .flat()
      .some((each) => typeof each === "string" && each.toLowerCase().includes(text.trim().toLowerCase()));

  function table(all: Item[]) {
    if (!all.length && kind.empty) return <Empty {...kind.empty} />;
    const depths = text ? undefined : kind.arrange?.(all);
    const rows = depths ? [...depths.keys()] : all.filter(matches);
    if (!rows.length) return <Empty title={t("Nothing matches")} />;
    const nameCell = (item: Item) => {
      const depth = depths?.get(item) ?? 0;
      const href = kind.href?.(item.name) ?? `?${new URLSearchParams({ ...(text && { text }), edit: item.name })}`;
      return (
        <>
          {depth > 0 && (
            <IconCornerDownRight size={13} opacity={0.5} style={{ marginLeft: (depth - 1) * 18, marginRight: 5 }} />
          )}
          <Anchor
            component={Link}
            href={kind.href ? href : location.hash.slice(1).split("?")[0] + href}
            fw={500}
            data-depth={depth}
          >
            {item.name}
          </Anchor>
        </>
      );
    };
    const rowActions = (item: Item) => (
      <>
        {kind.rowActions?.(item)}
        {canChange && (
          <IconButton label={t("Edit {name}", { name: item.name })} icon={IconPencil} onClick={() => edit(item.name)} />
        )}
        {canChange && kind.removable && (
          <span style={{ display: "flex", visibility: kind.removable(item) ? undefined : "hidden" }}>
            <IconButton
              label={t("Delete {name}", { name: item.name })}
              icon={IconTrash}
              onClick={() => setRemoving(item.name)}
            />
          </span>
        )}
      </>
    );
    return (
      <DataTable
        rows={rows}
        keyOf={({ name }) => name}
        columns={[{ label: t("Name"), cell: nameCell }, ...kind.columns]}
        actions={rowActions}
      />
    );
  }

  return (
    <Page
      title={kind.title}
      beside={beside}
      actions={
        <>
          <TextInput
            w={200}
            aria-label={t("Search")}
            placeholder={t("Search")}
            leftSection={<IconSearch size={14} />}
            value={text}
            onChange={(event) => setText(event.target.value)}
          />
          {canChange && actions}
          {canChange && (
            <Button leftSection={<IconPlus size={15} />} onClick={() => edit(NEW)}>
              {kind.newLabel}
            </Button>
          )}
        </>
      }
    >
      <Loaded query={items}>{table}</Loaded>
      <Editor kind={kind} />
      {removing && <DeleteDialog path={kind.path} name={removing} onClose={() => setRemoving(undefined)} />}
    </Page>
  );
}

function DeleteDialog({ path, name, onClose }: { path: string; name: string; onClose: () => void }) {
  const remove = useAction(() => request("delete", `${path}/{name}`, { path: { name } }), {
    inline: true,
    onSuccess: onClose,
  });
  return (
    <FormDialog danger title={t("Delete {name}", { name })} submit={t("Delete")} action={remove} onClose={onClose}>
      <Text size="sm">{t("This cannot be undone.")}</Text>
    </FormDialog>
  );
}
