import { Button, Checkbox, Table } from "@mantine/core";
import { useState, type ReactNode } from "react";
import { t } from "@/i18n";

export interface Column<Row> {
  label: string;
  cell: (row: Row) => ReactNode;
  /** A share of the table, such as 40%. Such a column wraps, and the others take what they need. */
  width?: string;
}

/** A column of dimmed text that is cut to one line, and shown whole on hover. */
export const noteColumn = <Row,>(label: string, width: string, text: (row: Row) => string): Column<Row> => ({
  label,
  width,
  cell: (row) => (
    <div className="one-line" title={text(row)}>
      {text(row)}
    </div>
  ),
});

export type Selection = { keys: string[]; onChange: (keys: string[]) => void };

interface Props<Row> {
  rows: Row[];
  columns: Column<Row>[];
  keyOf: (row: Row, index: number) => string | number;
  actions?: (row: Row) => ReactNode;
  /** With it, each row has a checkbox. */
  selection?: Selection;
}

const STEP = 100;
const Cell = ({ content }: { content: ReactNode }) =>
  content || content === 0 ? <div>{content}</div> : <div data-empty>–</div>;

export function DataTable<Row>({ rows, columns, keyOf, actions, selection }: Props<Row>) {
  const [shown, setShown] = useState(STEP);
  const keys = rows.map((row, index) => String(keyOf(row, index)));
  function checkbox(label: string, own: string[]) {
    const others = selection!.keys.filter((key) => !own.includes(key));
    const checked = selection!.keys.length - others.length === own.length;
    const toggle = () => selection!.onChange(checked ? others : [...others, ...own]);
    return (
      <Table.Td className="row-choice" w={1} data-name={label}>
        <Checkbox aria-label={label} checked={checked} onChange={toggle} />
      </Table.Td>
    );
  }
  return (
    <>
      <Table className="data-table">
        <Table.Thead>
          <Table.Tr>
            {selection && checkbox(t("Select all"), keys)}
            {columns.map(({ label, width }) => (
              <Table.Th key={label} w={width}>
                {label}
              </Table.Th>
            ))}
            {actions && <Table.Td />}
          </Table.Tr>
        </Table.Thead>
        <Table.Tbody>
          {rows.slice(0, shown).map((row, index) => (
            <Table.Tr key={keyOf(row, index)}>
              {selection && checkbox(t("Select {name}", { name: keys[index] }), [keys[index]])}
              {columns.map(({ label, cell, width }) => (
                <Table.Td key={label} className={width && "wraps"} data-label={label}>
                  <Cell content={cell(row)} />
                </Table.Td>
              ))}
              {actions && (
                <Table.Td py={0}>
                  <div className="row-actions">{actions(row)}</div>
                </Table.Td>
              )}
            </Table.Tr>
          ))}
        </Table.Tbody>
      </Table>
      {rows.length > shown && (
        <Button variant="default" display="block" mx="auto" onClick={() => setShown(shown + STEP)}>
          {t("Show more")}
        </Button>
      )}
    </>
  );
}
