import { Button, Code, Fieldset, Stack, Text, Textarea, TextInput } from "@mantine/core";
import { useMutation } from "@tanstack/react-query";
import { useState } from "react";
import { api, type Schemas } from "@/api/client";
import { useGet } from "@/api/hooks";
import { toJson } from "@/api/json";
import { t } from "@/i18n";
import { useQueryParam } from "@/shell/location";
import { JsonInput } from "@/ui/SchemaForm";
import { ErrorNote } from "@/ui/states";

type Sample = Schemas["Sample"];

/** Tries the mapping as typed. It starts from the delivery in the address, or else from the latest one. */
export function Trial({ name, webhook }: { name?: string; webhook: Schemas["Webhook"] }) {
  const [chosen] = useQueryParam("sample");
  const options = { path: { name: name ?? "" }, query: { limit: 1000 } };
  const deliveries = useGet("webhooks/{name}/deliveries", options, { enabled: !!name }).data?.items;
  const [typed, setTyped] = useState<Sample>();
  const sample = typed ?? deliveries?.find(({ id, sample }) => sample && (!chosen || id === chosen))?.sample ?? {};
  const asked = { webhook: { ...webhook, secret: undefined }, sample };
  const trial = useMutation({ mutationFn: (body: typeof asked) => api.post("preview/webhook", { body }) });
  const current = toJson(trial.variables) === toJson(asked);
  return (
    <Fieldset legend={t("Try it on a sample")}>
      <Stack gap="sm">
        <Textarea
          label={t("Body")}
          autosize
          minRows={3}
          maxRows={12}
          spellCheck={false}
          classNames={{ input: "mono" }}
          value={sample.body ?? ""}
          onChange={(event) => setTyped({ ...sample, body: event.target.value })}
        />
        <JsonInput
          label={t("Headers")}
          value={sample.headers}
          onChange={(headers) => setTyped({ ...sample, headers: headers as Sample["headers"] })}
        />
        <TextInput
          label={t("What follows the ? in the URL")}
          value={sample.query ?? ""}
          onChange={(event) => setTyped({ ...sample, query: event.target.value })}
        />
        <Button variant="default" mr="auto" loading={trial.isPending} onClick={() => trial.mutate(asked)}>
          {t("Try the mapping")}
        </Button>
        {current && <ErrorNote error={trial.error} />}
        {current && trial.data?.message && <Code block>{toJson(trial.data.message, 2)}</Code>}
        {current && trial.data?.message === null && (
          <Text size="sm">{t("The filter is false, so it makes no message.")}</Text>
        )}
      </Stack>
    </Fieldset>
  );
}
