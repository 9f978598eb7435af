/** Each form changes one part of a job. It keeps what that part was, so only a change to the same part conflicts. */

import { Alert, Button, Code, Group, Stack, Text } from "@mantine/core";
import { useState } from "react";
import { api, ApiError, hasStatus, request, type Schemas } from "@/api/client";
import { useAction, useGet } from "@/api/hooks";
import { parseJson, toJson } from "@/api/json";
import { t } from "@/i18n";

export type Job = Schemas["Job"];

/** The job's page shows a tab only once this has loaded. */
export const useJob = (job: string): Job => useGet("jobs/{job}", { path: { job } }).data ?? {};

interface Change {
  /** The part as it was when editing began, and how to find it in a job. */
  before: unknown;
  read: (job: Job) => unknown;
  write: (job: Job) => Job;
}

export function useJobSave(job: string, change: () => Change, onSaved: () => void) {
  const [theirs, setTheirs] = useState<string>();
  const saving = useAction(
    async (replacing: string | undefined) => {
      const { before, read, write } = change();
      const response = await request("get", "jobs/{job}", { path: { job } });
      const latest = parseJson<Job>(await response.text());
      const part = toJson(read(latest), 2);
      const stale = part !== (replacing ?? toJson(before, 2));
      setTheirs(stale ? part : undefined);
      if (stale) throw new ApiError(409, t("Someone else changed this while you were editing"));
      const headers = { "If-Match": response.headers.get("ETag")! };
      await api.put("jobs/{job}", { path: { job }, body: write(latest), headers });
    },
    { inline: true, done: t("Saved"), onSuccess: onSaved, onWaiting: onSaved },
  );
  const conflict = hasStatus(saving.error, 409) && theirs !== undefined;
  return {
    action: {
      mutate: () => saving.mutate(undefined),
      isPending: saving.isPending,
      error: conflict ? null : saving.error,
    },
    reset: saving.reset,
    conflict: conflict && <Conflict theirs={theirs} onReplace={() => saving.mutate(theirs)} />,
  };
}

function Conflict({ theirs, onReplace }: { theirs: string; onReplace: () => void }) {
  return (
    <Alert color="orange" p="xs" title={t("Someone else changed this while you were editing")}>
      <Stack gap="xs">
        <Text size="sm">
          {theirs ? t("Nothing was saved. It is now:") : t("Nothing was saved. It has been deleted.")}
        </Text>
        {theirs && (
          <Code block mah={160}>
            {theirs}
          </Code>
        )}
        <Group>
          <Button color="orange" onClick={onReplace}>
            {t("Replace it with mine")}
          </Button>
        </Group>
      </Stack>
    </Alert>
  );
}
