import { Button, Group, Text } from "@mantine/core";
import { api } from "@/api/client";
import { useAction, useReadOnce } from "@/api/hooks";
import { exportDiagram } from "@/diagram/flows";
import { t } from "@/i18n";
import { FormDialog } from "@/ui/controls";
import { Loaded } from "@/ui/states";
import { Comparison, WIDE } from "./Comparison";
import { readDraft, type Draft } from "./draft";
import { draftInWords, versionInWords } from "./Standing";

async function readSides(job: string, draft: Draft) {
  const theirs = await readDraft(job);
  const versions = await api.get("jobs/{job}/versions", { path: { job } });
  const [newest] = versions.items;
  const whose = versions.draft ? draftInWords(versions.draft) : theirs.version && versionInWords(newest);
  return { theirs, whose, mine: await draft.current() };
}

/** Asks before a save replaces a diagram that the canvas does not carry on from. */
export function ConflictDialog({ job, draft, onClose }: { job: string; draft: Draft; onClose: () => void }) {
  const sides = useReadOnce(["conflict", job], () => readSides(job, draft));
  const overwrite = useAction(() => draft.save(sides.data!.theirs.etag ?? ""), { inline: true, onSuccess: onClose });
  const takeTheirs = useAction(draft.reload, { onSuccess: onClose });
  return (
    <FormDialog
      danger
      size={WIDE}
      title={t("The server has another diagram")}
      submit={t("Replace theirs with mine")}
      disabled={!sides.data}
      action={overwrite}
      onClose={onClose}
    >
      <Loaded query={sides}>
        {({ theirs, whose, mine }) => (
          <>
            <Text size="sm" className="wraps">
              {whose && <b>{whose}. </b>}
              {t("Your changes were not saved. They are still in this browser.")}
            </Text>
            <Comparison job={job} before={theirs.etag ? theirs : undefined} after={{ label: t("Mine"), xml: mine }} />
            <Group gap="xs">
              <Button variant="default" onClick={() => exportDiagram(job, mine)}>
                {t("Export mine")}
              </Button>
              <Button variant="default" onClick={() => exportDiagram(`${job}-theirs`, theirs.xml)}>
                {t("Export theirs")}
              </Button>
              <Button variant="default" onClick={() => takeTheirs.mutate()}>
                {t("Discard mine and open theirs")}
              </Button>
            </Group>
          </>
        )}
      </Loaded>
    </FormDialog>
  );
}
