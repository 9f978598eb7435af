import { Badge, Button, Drawer, Group, Modal, NativeSelect, Stack, Text } from "@mantine/core";
import { useState } from "react";
import { api, type Schemas } from "@/api/client";
import { useAction, useAll, useGet, useReadOnce } from "@/api/hooks";
import { exportDiagram, readFlow, readStored } from "@/diagram/flows";
import { t } from "@/i18n";
import { Confirm, FormDialog, type Question } from "@/ui/controls";
import { Empty, Loaded } from "@/ui/states";
import { Time } from "@/ui/time";
import { Comparison, versionLabel, WIDE } from "./Comparison";
import { ifMatch, type Draft } from "./draft";
import { draftInWords } from "./Standing";

type Props = { job: string; draft: Draft; onClose: () => void };

const SMALL = { variant: "default", size: "compact-sm" };

export function VersionsDrawer({ job, draft, readOnly, onClose }: Props & { readOnly: boolean }) {
  const path = { job };
  const versions = useAll("jobs/{job}/versions", { path });
  const saved = useGet("jobs/{job}/versions", { path }).data?.draft;
  const [question, ask] = useState<Question>();
  const [comparing, compare] = useState<{ version?: number }>();
  const [rollingBack, rollBack] = useState<number>();
  const exportVersion = useAction(async (version: number) =>
    exportDiagram(`${job}-v${version}`, await readFlow(job, version)),
  );
  const reloadIfSaved = async () => void (draft.isUnsaved || (await draft.reload()));
  const open = (version: number) => ({
    title: t("Open version {version}", { version }),
    text: t("It replaces what is on the canvas. Nothing changes on the server until you save."),
    act: async () => draft.replace(await readFlow(job, version)).then(onClose),
  });
  const discard = (theirs: Schemas["Draft"]) => ({
    title: t("Discard the draft"),
    text: t("{draft}. It is deleted for everyone.", { draft: draftInWords(theirs) }),
    act: () => api.delete("jobs/{job}/draft", { path, headers: ifMatch(`"${theirs.digest}"`) }).then(reloadIfSaved),
  });
  return (
    <Drawer
      opened
      position="right"
      title={t("Versions")}
      closeButtonProps={{ "aria-label": t("Close") }}
      closeOnEscape={!question && !comparing && !rollingBack}
      onClose={onClose}
    >
      <Stack>
        {saved && (
          <Stack gap={6} role="group" aria-label={t("Saved draft")}>
            <Text size="sm" fw={600} className="wraps">
              {draftInWords(saved)}
            </Text>
            <Group gap={6}>
              <Button {...SMALL} onClick={() => compare({})}>
                {t("Changes")}
              </Button>
              {!readOnly && (
                <Button {...SMALL} onClick={() => ask(discard(saved))}>
                  {t("Discard the draft")}
                </Button>
              )}
            </Group>
          </Stack>
        )}
        <Loaded query={versions}>
          {(items) => [
            !items.length && <Empty key="none" title={t("Not published")} />,
            ...items.map(({ version, current, created_at, created_by, commit, reason }) => (
              <Stack key={version} gap={6} role="group" aria-label={versionLabel(version)}>
                <Group gap="xs">
                  <b>{versionLabel(version)}</b>
                  {current && <Badge color="teal">{t("Current")}</Badge>}
                  <Text size="sm" c="dimmed">
                    <Time at={created_at} /> · {created_by}
                  </Text>
                </Group>
                {commit && (
                  <Text size="sm" c="dimmed" title={commit}>
                    {t("Commit {commit}", { commit: commit.replace(/^([0-9a-f]{12})[0-9a-f]{28,}/, "$1") })}
                  </Text>
                )}
                {reason && (
                  <Text size="sm" style={{ overflowWrap: "anywhere" }}>
                    {reason}
                  </Text>
                )}
                <Group gap={6}>
                  <Button {...SMALL} disabled={items.length < 2} onClick={() => compare({ version })}>
                    {t("Changes")}
                  </Button>
                  <Button {...SMALL} onClick={() => exportVersion.mutate(version)}>
                    {t("Export")}
                  </Button>
                  {!readOnly && (
                    <Button {...SMALL} onClick={() => ask(open(version))}>
                      {t("Open")}
                    </Button>
                  )}
                  {!readOnly && !current && (
                    <Button {...SMALL} onClick={() => rollBack(version)}>
                      {t("Roll back")}
                    </Button>
                  )}
                </Group>
              </Stack>
            )),
          ]}
        </Loaded>
      </Stack>
      {question && <Confirm {...question} onClose={() => ask(undefined)} />}
      {comparing && versions.data && (
        <ChangesDialog job={job} {...comparing} versions={versions.data} onClose={() => compare(undefined)} />
      )}
      {rollingBack && (
        <RollBackDialog job={job} version={rollingBack} onDone={reloadIfSaved} onClose={() => rollBack(undefined)} />
      )}
    </Drawer>
  );
}

type ChangesProps = { job: string; version?: number; versions: Schemas["VersionView"][]; onClose: () => void };

/** A version, or with none the draft, beside another version: at first the one before it. */
function ChangesDialog({ job, version, versions, onClose }: ChangesProps) {
  const others = versions.map((each) => each.version).filter((each) => each !== version);
  const [other, setOther] = useState(others.find((each) => !version || each < version) ?? others.at(-1));
  const sides = useReadOnce(["changes", job, version, other], () =>
    Promise.all([
      other ? readStored("flow", job, other) : undefined,
      readStored(version ? "flow" : "draft", job, version),
    ]),
  );
  return (
    <Modal opened size={WIDE} title={versionLabel(version)} onClose={onClose}>
      <Stack gap="sm">
        {others.length > 0 && (
          <NativeSelect
            w={160}
            label={t("Compared with")}
            data={others.map((each) => ({ value: String(each), label: versionLabel(each) }))}
            value={other}
            onChange={(event) => setOther(Number(event.target.value))}
          />
        )}
        <Loaded query={sides}>
          {([before, { xml }]) => (
            <Comparison job={job} before={before} after={{ label: versionLabel(version), xml }} />
          )}
        </Loaded>
      </Stack>
    </Modal>
  );
}

type RollBackProps = { job: string; version: number; onDone: () => Promise<void>; onClose: () => void };

function RollBackDialog({ job, version, onDone, onClose }: RollBackProps) {
  const sides = useReadOnce(["rolling back", job, version], () =>
    Promise.all([readStored("flow", job), readFlow(job, version)]),
  );
  const headers = ifMatch(sides.data?.[0].etag);
  const action = useAction(
    () => api.post("jobs/{job}/rollback", { path: { job }, body: { version }, headers }).then(onDone),
    { inline: true, onSuccess: onClose },
  );
  const title = t("Roll back to version {version}", { version });
  return (
    <FormDialog
      danger
      size={WIDE}
      title={title}
      submit={title}
      disabled={!sides.data}
      action={action}
      onClose={onClose}
    >
      <Text size="sm">{t("It is published again as the next version, and new runs use it.")}</Text>
      <Loaded query={sides}>
        {([current, xml]) => <Comparison job={job} before={current} after={{ label: versionLabel(version), xml }} />}
      </Loaded>
    </FormDialog>
  );
}
