import { Input, Stack } from "@mantine/core";
import { useDebouncedValue } from "@mantine/hooks";
import { keepPreviousData, useQuery } from "@tanstack/react-query";
import { useContext } from "react";
import { api } from "@/api/client";
import { useGet } from "@/api/hooks";
import { t } from "@/i18n";
import { JsonInput } from "@/ui/SchemaForm";
import { ErrorNote } from "@/ui/states";
import { STATES } from "@/ui/status";
import { formatTime } from "@/ui/time";
import { useUnsaved } from "@/ui/unsaved";
import { Choice, PanelContext } from "./fields";

type Sample = { run?: string; data?: unknown };

export function TemplatePreview({ template, html }: { template: string; html: boolean }) {
  const panel = useContext(PanelContext);
  const { job } = panel;
  const [sample = {}, keep] = useUnsaved<Sample>(`job/${job}/sample`);
  const runs = useGet("runs", { query: { job, limit: 20 } }).data?.items ?? [];
  const [settled] = useDebouncedValue(template, 250);
  const body = { template: settled, html, job, run: sample.run, data: sample.data as Record<string, unknown> };
  const preview = useQuery({
    queryKey: ["preview", body],
    queryFn: () => api.post("preview/template", { body }),
    placeholderData: keepPreviousData,
  });
  const output = preview.data?.output ?? "";
  return (
    <Stack gap="xs">
      <PanelContext value={{ ...panel, readOnly: false }}>
        <Choice
          label={t("Variables of a past run")}
          placeholder={t("None")}
          options={Object.fromEntries(
            runs.map((run) => [
              run.id,
              `${run.business_date} · ${STATES[run.status].label} · ${formatTime(run.created_at)}`,
            ]),
          )}
          value={sample.run ?? ""}
          onChange={(run) => keep({ ...sample, run: run || undefined })}
        />
      </PanelContext>
      <JsonInput
        label={t("Sample variables")}
        placeholder='{"name": "value"}'
        value={sample.data}
        onChange={(data) => keep({ ...sample, data })}
      />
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
