import { Anchor } from "@mantine/core";
import { IconCornerDownRight, IconPencil, IconTrash } from "@tabler/icons-react";
import { useState, type ReactNode } from "react";
import { Link, useLocation } from "wouter";
import { request } from "@/api/client";
import { t } from "@/i18n";
import { useQueryParam } from "@/shell/location";
import { Confirm, IconButton, NewButton } from "@/ui/controls";
import { DataTable } from "@/ui/DataTable";
import { SearchInput } from "@/ui/inputs";
import { Page } from "@/ui/Page";
import { Empty, Loaded } from "@/ui/states";
import { Editor, NEW, useItems } from "./Editor";
import type { Kind, Named } from "./kind";
import { useEditing } from "./rights";

type Props<Item extends Named, Value> = { kind: Kind<Item, Value>; beside?: ReactNode; actions?: ReactNode };

/** A searchable list, with an editor for the name in the address. */
export function Collection<Item extends Named, Value>({ kind, beside, actions }: Props<Item, Value>) {
  const items = useItems(kind);
  const [here] = useLocation();
  const [text, setText] = useQueryParam("text");
  const [, edit] = useQueryParam("edit");
  const [removing, setRemoving] = useState<string>();
  const { canCreate, canChange } = useEditing(kind);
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
      const href =
        kind.href?.(item.name) ?? `${here}?${new URLSearchParams({ ...(text && { text }), edit: item.name })}`;
      return (
        <>
          {depth > 0 && (
            <IconCornerDownRight size={13} opacity={0.5} style={{ marginLeft: (depth - 1) * 18, marginRight: 5 }} />
          )}
          <Anchor component={Link} href={href} fw={500} data-depth={depth}>
            {item.name}
          </Anchor>
        </>
      );
    };
    const rowActions = (item: Item) => (
      <>
        {kind.rowActions?.(item)}
        {canChange(item) && (
          <IconButton label={t("Edit {name}", { name: item.name })} icon={IconPencil} onClick={() => edit(item.name)} />
        )}
        {canChange(item) && kind.removable && (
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
          <SearchInput value={text} onChange={setText} />
          {canCreate && actions}
          {canCreate && <NewButton onClick={() => edit(NEW)}>{kind.newLabel}</NewButton>}
        </>
      }
    >
      <Loaded query={items}>{table}</Loaded>
      <Editor kind={kind} />
      {removing && (
        <Confirm
          title={t("Delete {name}", { name: removing })}
          text={t("This cannot be undone.")}
          submit={t("Delete")}
          act={() => request("delete", `${kind.path}/{name}`, { path: { name: removing } })}
          onClose={() => setRemoving(undefined)}
        />
      )}
    </Page>
  );
}
