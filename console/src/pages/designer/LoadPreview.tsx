import { Alert, Button, FileInput, Modal, NativeSelect, Stack, Table, Text } from "@mantine/core";
import { keepPreviousData, useQuery } from "@tanstack/react-query";
import { useContext, useState } from "react";
import { api } from "@/api/client";
import { t } from "@/i18n";
import { said } from "@/sentences";
import { ErrorNote } from "@/ui/states";
import type { Editor } from "./editor";
import { PanelContext, TextField } from "./fields";
import { fromPairs, toPairs } from "./pairs";

const MIB = 1024 * 1024;
const MOST_SENT = 8 * MIB;
/** These cannot be read from their start alone. */
const READ_WHOLE = /\.(zip|xls[xm])$/i;

type Sample = { name: string; content: string; id: number };

function encoded(file: File): Promise<string> {
  if (READ_WHOLE.test(file.name) && file.size > MOST_SENT)
    return Promise.reject(new Error(t("Choose a sample of at most 8 MiB")));
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(String(reader.result).split("base64,")[1] ?? "");
    reader.onerror = () => reject(reader.error);
    reader.readAsDataURL(READ_WHOLE.test(file.name) ? file : file.slice(0, MOST_SENT / 2));
  });
}

/** A sample file's first rows as the load would store them, with a choice of field over each column. */
export function LoadPreview({ editor }: { editor: Editor }) {
  const [opened, setOpened] = useState(false);
  return (
    <>
      <Button variant="light" onClick={() => setOpened(true)}>
        {t("Try a sample file")}
      </Button>
      <Modal opened={opened} size="1400px" title={t("Try a sample file")} onClose={() => setOpened(false)}>
        <Trial editor={editor} />
      </Modal>
    </>
  );
}

function Trial({ editor }: { editor: Editor }) {
  const { job, readOnly } = useContext(PanelContext);
  const [sample, setSample] = useState<Sample>();
  const [unread, setUnread] = useState<Error | null>(null);
  const inputs = Object.fromEntries(editor.entries("baton:Input").map(({ name, value }) => [name, value]));
  const { data, error } = useQuery({
    queryKey: ["load preview", sample?.id, inputs],
    queryFn: () => api.post("preview/load", { body: { inputs, job, name: sample!.name, content: sample!.content } }),
    enabled: !!sample,
    placeholderData: keepPreviousData,
    retry: false,
  });
  const columns = editor.input("columns");

  function choose(file: File | null) {
    setUnread(null);
    if (file) encoded(file).then((content) => setSample({ name: file.name, content, id: Date.now() }), setUnread);
  }
  function map(column: string, field: string) {
    const now = columns.value ? toPairs(columns.value) : undefined;
    const pairs = now ?? (data?.columns ?? []).map(({ name, field }) => ({ name, value: field ?? "" }));
    const others = pairs.filter(({ name, value }) => value && name.toLowerCase() !== column.toLowerCase());
    columns.onChange(fromPairs(field ? [...others, { name: column, value: field }] : others));
  }

  return (
    <Stack gap="xs">
      <FileInput
        label={t("Sample file")}
        description={t("Nothing is written to the table, and the file is not kept")}
        onChange={choose}
      />
      <div className="side-by-side stacks">
        <TextField label={t("Encoding")} placeholder="utf-8" options={["utf-8", "gbk"]} {...editor.input("encoding")} />
        <TextField label={t("Date format")} placeholder="yyyy-MM-dd" {...editor.input("date_format")} />
        <TextField label={t("Decimal")} options={[".", ","]} {...editor.input("decimal")} />
        <TextField label={t("Header rows")} {...editor.input("header_rows")} />
        <TextField label={t("Skip last")} {...editor.input("skip_last")} />
      </div>
      <ErrorNote error={unread ?? error} />
      {data?.problem && (
        <Alert color="orange" className="wraps">
          {said(data, "problem")}
        </Alert>
      )}
      {data?.notes?.map((note) => (
        <Text key={note} size="sm" c="dimmed">
          {note}
        </Text>
      ))}
      {data && (
        <Table.ScrollContainer minWidth={data.columns.length * 140}>
          <Table withColumnBorders>
            <Table.Thead>
              <Table.Tr>
                {data.columns.map(({ name, type, field }) => (
                  <Table.Th key={name}>
                    <NativeSelect
                      label={name}
                      description={type}
                      disabled={readOnly || !data.fields?.length}
                      data={[{ value: "", label: t("Not from the file") }, ...new Set(data.fields)]}
                      value={field ?? ""}
                      onChange={(event) => map(name, event.currentTarget.value)}
                    />
                  </Table.Th>
                ))}
              </Table.Tr>
            </Table.Thead>
            <Table.Tbody>
              {data.rows?.map((row, index) => (
                <Table.Tr key={index}>
                  {data.columns.map(({ name }) => (
                    <Table.Td key={name} c={row[name] === null ? "dimmed" : undefined}>
                      {row[name] === null ? "null" : row[name]}
                    </Table.Td>
                  ))}
                </Table.Tr>
              ))}
            </Table.Tbody>
          </Table>
        </Table.ScrollContainer>
      )}
    </Stack>
  );
}
