import { Text } from "@mantine/core";
import { useState } from "react";
import { api, type Schemas } from "@/api/client";
import { useAction, useGet } from "@/api/hooks";
import { toJson, valueInWords } from "@/api/json";
import { t } from "@/i18n";
import { navigate } from "@/shell/location";
import { FormDialog } from "@/ui/controls";
import { DateInput } from "@/ui/inputs";
import type { JsonSchema } from "@/ui/schema";
import { JsonInput, SchemaForm } from "@/ui/SchemaForm";

/** One for each opening of a dialog, so that sending it again after a lost reply starts no second run. */
export const useIdempotencyKey = () =>
  useState(() => `console-${crypto.getRandomValues(new Uint32Array(4)).join("-")}`)[0];

/** Text is read by the server as the parameter's type. The default shows as a placeholder. */
function schemaOf({ type, value, description }: Schemas["Parameter"]): JsonSchema {
  const common = { description, default: valueInWords(value) };
  if (type === "boolean") return { ...common, enum: [true, false] };
  return type === "list" || type === "map" ? common : { ...common, type: "string" };
}

export function StartDialog({ job, onClose }: { job: string; onClose: () => void }) {
  const path = { job };
  const parameters = Object.entries(useGet("jobs/{job}", { path }).data?.parameters ?? {});
  const versions = useGet("jobs/{job}/versions", { path }).data;
  const version = versions?.items.find(({ current }) => current)?.version;
  const [date, setDate] = useState("");
  const [given, setGiven] = useState({});
  const [extra, setExtra] = useState<unknown>();
  const key = useIdempotencyKey();
  const start = useAction(
    async () => {
      if (extra !== undefined && !toJson(extra).startsWith("{"))
        throw new Error(t("Other variables must be a JSON object"));
      return api.post("jobs/{job}/runs", {
        path,
        body: { key, business_date: date || null, variables: { ...(extra as object), ...given } },
      });
    },
    { inline: true, onSuccess: ({ id }) => navigate(`/runs/${id}`) },
  );
  const schema = {
    properties: Object.fromEntries(parameters.map(([name, parameter]) => [name, schemaOf(parameter)])),
  };
  const hints = Object.fromEntries(
    parameters.map(([name, { type }]) => [name, { label: name, secret: type === "secret" }]),
  );
  return (
    <FormDialog title={t("Run {job}", { job })} submit={t("Start")} action={start} onClose={onClose}>
      {version && (
        <Text size="sm" c="dimmed">
          {t("This runs version {version}, without any unpublished changes.", { version })}
        </Text>
      )}
      <DateInput
        data-autofocus
        name="business_date"
        label={t("Business date")}
        description={t("Leave it empty for today's")}
        value={date}
        onChange={setDate}
      />
      {parameters.length > 0 && <SchemaForm schema={schema} hints={hints} value={given} onChange={setGiven} />}
      <JsonInput label={t("Other variables")} placeholder='{"name": "value"}' value={extra} onChange={setExtra} />
    </FormDialog>
  );
}
