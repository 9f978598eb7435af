import { Input, Stack } from "@mantine/core";
import { useDebouncedValue } from "@mantine/hooks";
import { keepPreviousData, useQuery } from "@tanstack/react-query";
import { useState } from "react";
import { api } from "@/api/client";
import { t } from "@/i18n";
import { JsonInput } from "@/ui/SchemaForm";
import { ErrorNote } from "@/ui/states";

export function TemplatePreview({ template, html }: { template: string; html: boolean }) {
  const [data, setData] = useState<unknown>();
  const [settled] = useDebouncedValue(template, 250);
  const body = { template: settled, html, data: data as Record<string, unknown> };
  const preview = useQuery({
    queryKey: ["preview", body],
    queryFn: () => api.post("preview/template", { body }),
    placeholderData: keepPreviousData,
  });
  const output = preview.data?.output ?? "";
  return (
    <Stack gap="xs">
      <JsonInput label={t("Sample variables")} placeholder='{"name": "value"}' value={data} onChange={setData} />
      <Input.Label>{t("Preview")}</Input.Label>
      <ErrorNote error={preview.error} />
      {html ? (
        <iframe className="preview" title={t("Preview")} sandbox="" srcDoc={output} />
      ) : (
        <div className="wraps">{output}</div>
      )}
    </Stack>
  );
}
