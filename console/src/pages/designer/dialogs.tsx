import { Badge, Button, Drawer, Group, Stack, Text } from "@mantine/core";
import { useQuery } from "@tanstack/react-query";
import { useState } from "react";
import { api } from "@/api/client";
import { useAction, useAll } from "@/api/hooks";
import { readFlow } from "@/diagram/flows";
import { t } from "@/i18n";
import { Confirm, FormDialog, type Question } from "@/ui/controls";
import { download } from "@/ui/download";
import { Empty, Loaded } from "@/ui/states";
import { Time } from "@/ui/time";
import { ifMatch, readDraft, type Draft } from "./draft";

export const exportDiagram = (name: string, xml: string) => download(`${name}.bpmn`, xml);

type Props = { job: string; draft: Draft; onClose: () => void };

export function ConflictDialog({ job, draft, detail, onClose }: Props & { detail: string }) {
  // Read once, so that only the diagram that this dialog is about can be replaced.
  const theirs = useQuery({
    queryKey: ["theirs", job],
    queryFn: () => readDraft(job),
    gcTime: 0,
    staleTime: "static",
  }).data;
  const overwrite = useAction(() => draft.save(theirs!.etag ?? ""), { inline: true, onSuccess: onClose });
  const takeTheirs = useAction(draft.reload, { onSuccess: onClose });
  return (
    <FormDialog
      danger
      size="lg"
      title={t("Someone else changed this diagram")}
      submit={t("Replace theirs with mine")}
      disabled={!theirs}
      action={overwrite}
      onClose={onClose}
    >
      <Text size="sm">{t("Your changes were not saved. They are still in this browser.")}</Text>
      <Text size="sm" c="dimmed" className="wraps">
        {detail}
      </Text>
      <Group gap="xs">
        <Button variant="default" onClick={async () => exportDiagram(job, await draft.current())}>
          {t("Export mine")}
        </Button>
        <Button variant="default" disabled={!theirs} onClick={() => exportDiagram(`${job}-theirs`, theirs!.xml)}>
          {t("Export theirs")}
        </Button>
        <Button variant="default" onClick={() => takeTheirs.mutate()}>
          {t("Discard mine and open theirs")}
        </Button>
      </Group>
    </FormDialog>
  );
}

export function VersionsDrawer({
  job,
  draft,
  hasDraft,
  readOnly,
  onClose,
}: Props & { hasDraft: boolean; readOnly: boolean }) {
  const path = { job };
  const versions = useAll("jobs/{job}/versions", { path });
  const [question, ask] = useState<Question>();
  const exportVersion = useAction(async (version: number) =>
    exportDiagram(`${job}-v${version}`, await readFlow(job, version)),
  );
  const open = (version: number) => ({
    title: t("Open version {version}", { version }),
    text: t("It replaces what is on the canvas. Nothing changes on the server until you save."),
    act: async () => draft.replace(await readFlow(job, version)).then(onClose),
  });
  const rollBack = (version: number) => ({
    title: t("Roll back to version {version}", { version }),
    text: t("It is published again as the next version, and new runs use it."),
    act: () =>
      api
        .post("jobs/{job}/rollback", { path, body: { version } })
        .then(() => (draft.isUnsaved ? undefined : draft.reload())),
  });
  const discard = {
    title: t("Discard the draft"),
    text: t("The saved draft and your unsaved changes are deleted."),
    act: () => api.delete("jobs/{job}/draft", { path, headers: ifMatch(draft.etag()) }).then(draft.reload),
  };
  const small = { variant: "default", size: "compact-sm" };
  return (
    <Drawer
      opened
      position="right"
      title={t("Versions")}
      closeButtonProps={{ "aria-label": t("Close") }}
      onClose={onClose}
    >
      <Stack>
        {hasDraft && !readOnly && (
          <Button variant="default" onClick={() => ask(discard)}>
            {discard.title}
          </Button>
        )}
        <Loaded query={versions}>
          {(items) => [
            !items.length && <Empty key="none" title={t("Not published")} />,
            ...items.map(({ version, current, created_at, created_by }) => (
              <Group key={version} gap={6} wrap="nowrap">
                <div style={{ flex: 1 }}>
                  <Group gap="xs">
                    <b>v{version}</b>
                    {current && <Badge color="teal">{t("Current")}</Badge>}
                  </Group>
                  <Text size="sm" c="dimmed">
                    <Time at={created_at} /> · {created_by}
                  </Text>
                </div>
                {!readOnly && !current && (
                  <Button {...small} onClick={() => ask(rollBack(version))}>
                    {t("Roll back")}
                  </Button>
                )}
                {!readOnly && (
                  <Button {...small} onClick={() => ask(open(version))}>
                    {t("Open")}
                  </Button>
                )}
                <Button {...small} onClick={() => exportVersion.mutate(version)}>
                  {t("Export")}
                </Button>
              </Group>
            )),
          ]}
        </Loaded>
      </Stack>
      {question && <Confirm {...question} onClose={() => ask(undefined)} />}
    </Drawer>
  );
}
