import { Button, Table } from "@mantine/core";
import { useState, type ReactNode } from "react";
import { t } from "@/i18n";
import "./collection.css";

export interface Column<Row> {
  label: string;
  cell: (row: Row) => ReactNode;
  /** A share of the table, such as 40%. Such a column wraps, and the others take what they need. */
  width?: string;
}

interface Props<Row> {
  rows: Row[];
  columns: Column<Row>[];
  keyOf: (row: Row) => string;
  actions?: (row: Row) => ReactNode;
}

const STEP = 200;
const orDash = (content: ReactNode) => (content || content === 0 ? content : "–");

export function DataTable<Row>({ rows, columns, keyOf, actions }: Props<Row>) {
  const [shown, setShown] = useState(STEP);
  return (
    <>
      <Table className="data-table">
        <Table.Thead>
          <Table.Tr>
            {columns.map(({ label, width }) => (
              <Table.Th key={label} w={width}>
                {label}
              </Table.Th>
            ))}
            {actions && <Table.Td />}
          </Table.Tr>
        </Table.Thead>
        <Table.Tbody>
          {rows.slice(0, shown).map((row) => (
            <Table.Tr key={keyOf(row)}>
              {columns.map(({ label, cell, width }) => (
                <Table.Td key={label} className={width && "wraps"}>
                  {orDash(cell(row))}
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
        <Button variant="default" mx="auto" onClick={() => setShown(shown + STEP)}>
          {t("Show more")}
        </Button>
      )}
    </>
  );
}
