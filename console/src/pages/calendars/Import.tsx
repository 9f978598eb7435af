import { Autocomplete, Button, FileInput, Select, Text, TextInput } from "@mantine/core";
import { IconUpload } from "@tabler/icons-react";
import { useState } from "react";
import { send, type Schemas } from "@/api/client";
import { notify, useAction } from "@/api/hooks";
import { t } from "@/i18n";
import { navigate } from "@/shell/location";
import { FormDialog } from "@/ui/controls";
import { DateInput, optionsOf } from "@/ui/inputs";
import { calendars } from "./kind";

const DAYS = optionsOf({ closed: t("Closed dates"), open: t("Open dates") });
const WEEKLY = optionsOf({
  "SAT,SUN": t("Saturday and Sunday"),
  "FRI,SAT": t("Friday and Saturday"),
  none: t("No day"),
});

/** The file goes as its own bytes, which only the server decodes. */
async function upload(name: string, file: File, query: object): Promise<Schemas["Imported"]> {
  // Read first, or a file that has changed since it was chosen would look like a lost connection.
  const bytes = await file.arrayBuffer().catch(() => {
    throw new Error(t("The file could not be sent. If it has changed, choose it again."));
  });
  const options = { path: { name }, query: { ...query, filename: file.name }, body: new Blob([bytes]) };
  return (await send("post", "calendars/{name}/import", options)) as Schemas["Imported"];
}

/** With no `into`, it asks for the calendar's name. */
export function ImportButton({ into }: { into?: string }) {
  const [open, setOpen] = useState(false);
  return (
    <>
      <Button variant="default" leftSection={<IconUpload size={14} />} onClick={() => setOpen(true)}>
        {t("Import dates")}
      </Button>
      {open && <ImportDialog into={into} onClose={() => setOpen(false)} />}
    </>
  );
}

function ImportDialog({ into, onClose }: { into?: string; onClose: () => void }) {
  const [typed, setTyped] = useState("");
  const [file, setFile] = useState<File | null>(null);
  const [query, setQuery] = useState({
    encoding: "",
    days: "closed",
    date_format: "",
    statuses: "",
    excluded_weekdays: "",
    covers_until: "",
  });
  const set = (field: keyof typeof query) => (value: string | null) => setQuery({ ...query, [field]: value ?? "" });
  const name = into ?? typed.trim();
  const action = useAction(() => upload(name, file!, query), {
    inline: true,
    onSuccess({ dates }) {
      notify(t("Dates imported: {dates}", { dates }));
      onClose();
      if (!into) navigate(calendars.href!(name));
    },
  });
  return (
    <FormDialog
      title={t("Import dates")}
      submit={t("Import")}
      action={action}
      disabled={!name || !file}
      onClose={onClose}
    >
      <Text size="sm" c="dimmed">
        {t("Text, CSV or xlsx with one date a row, an iCalendar file, or holiday-cn's JSON.")}
      </Text>
      {!into && (
        <TextInput
          data-autofocus
          required
          name="name"
          label={t("Calendar")}
          description={t("It is created if need be")}
          value={typed}
          onChange={(event) => setTyped(event.target.value)}
        />
      )}
      <FileInput
        size="xs"
        required
        label={t("File")}
        placeholder={t("Choose a file")}
        value={file}
        onChange={setFile}
      />
      <Autocomplete
        name="encoding"
        label={t("Encoding")}
        placeholder="utf-8"
        description={t("Attemper's files, and CSV from Chinese Excel, need gb18030")}
        data={["gb18030", "big5", "utf-16", "shift_jis", "cp1252"]}
        value={query.encoding}
        onChange={set("encoding")}
      />
      <Select label={t("The file lists")} allowDeselect={false} data={DAYS} value={query.days} onChange={set("days")} />
      <Autocomplete
        label={t("Date format")}
        description={t("Needed only for dates such as 03/04/2027")}
        data={["dd/MM/yyyy", "MM/dd/yyyy", "yy/MM/dd"]}
        value={query.date_format}
        onChange={set("date_format")}
      />
      <TextInput
        name="statuses"
        label={t("Statuses")}
        placeholder="h=open,c=closed"
        description={t("What the words in a status column mean")}
        value={query.statuses}
        onChange={(event) => set("statuses")(event.target.value)}
      />
      <Select
        label={t("Closed every week")}
        placeholder={t("As now or, if new, as the file implies")}
        clearable
        data={WEEKLY}
        value={query.excluded_weekdays || null}
        onChange={set("excluded_weekdays")}
      />
      <DateInput
        name="covers_until"
        label={t("Covers until")}
        description={t("Empty means the end of the last year listed")}
        value={query.covers_until}
        onChange={set("covers_until")}
      />
    </FormDialog>
  );
}
