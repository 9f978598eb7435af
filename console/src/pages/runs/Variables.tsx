import { Button, Spoiler } from "@mantine/core";
import { IconDownload, IconPencil } from "@tabler/icons-react";
import { useMemo, useState } from "react";
import { jsonStart, toJson } from "@/api/json";
import { t } from "@/i18n";
import { useCan } from "@/shell/session";
import { IconButton } from "@/ui/controls";
import { DataTable, type Column } from "@/ui/DataTable";
import { download } from "@/ui/download";
import { Empty } from "@/ui/states";
import { VariableDialog } from "./dialogs";
import { canChange, type Run } from "./run";

/** A longer value is cut, and offered as a file. It would also be too slow to edit in a text field. */
const MOST_CHARACTERS = 20_000;

type Row = { name: string; text: string; isCut: boolean };

function rowOf([name, value]: [string, unknown]): Row {
  const start = jsonStart(value, MOST_CHARACTERS + 1);
  const isCut = start.length > MOST_CHARACTERS;
  return { name, text: isCut ? `${start}…` : start, isCut };
}

const COLUMNS: Column<Row>[] = [
  { label: t("Name"), width: "22%", cell: ({ name }) => <span className="mono">{name}</span> },
  {
    label: t("Value"),
    width: "72%",
    cell: ({ text }) => (
      <Spoiler maxHeight={76} showLabel={t("Show more")} hideLabel={t("Show less")}>
        <div className="mono">{text}</div>
      </Spoiler>
    ),
  },
];

export function Variables({ run }: { run: Run }) {
  const editable = useCan("operator") && canChange(run);
  const [editing, setEditing] = useState<string>();
  const rows = useMemo(() => Object.entries(run.variables).map(rowOf), [run.variables]);
  const actions = ({ name, isCut }: Row) =>
    isCut ? (
      <IconButton
        label={t("Download {name}", { name })}
        icon={IconDownload}
        onClick={() => download(`${name}.json`, toJson(run.variables[name], 2))}
      />
    ) : (
      editable && <IconButton label={t("Change {name}", { name })} icon={IconPencil} onClick={() => setEditing(name)} />
    );
  return (
    <div className="scrolls">
      {rows.length ? (
        <DataTable rows={rows} columns={COLUMNS} keyOf={({ name }) => name} actions={actions} />
      ) : (
        <Empty title={t("No variables")} />
      )}
      {editable && (
        <Button variant="default" m="sm" onClick={() => setEditing("")}>
          {t("Set a variable")}
        </Button>
      )}
      {editing !== undefined && <VariableDialog run={run} name={editing} onClose={() => setEditing(undefined)} />}
    </div>
  );
}
