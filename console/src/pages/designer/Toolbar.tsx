import { Badge, Button, FileButton } from "@mantine/core";
import { useHotkeys } from "@mantine/hooks";
import { useRef, useState } from "react";
import { api, hasStatus } from "@/api/client";
import { notify, useAction, useGet } from "@/api/hooks";
import { selectionOf } from "@/diagram/canvas";
import { decodeXml } from "@/diagram/xml";
import { t } from "@/i18n";
import { Confirm, type Question } from "@/ui/controls";
import { ConflictDialog, exportDiagram, VersionsDrawer } from "./dialogs";
import { ifMatch, type Draft } from "./draft";

const LARGEST_FILE = 8 * 1024 * 1024;

export function Toolbar({ job, draft, readOnly }: { job: string; draft: Draft; readOnly: boolean }) {
  const path = { job };
  const versions = useGet("jobs/{job}/versions", { path });
  const version = versions.data?.items.find(({ current }) => current)?.version;
  const hasDraft = !!versions.data?.draft;
  const [conflict, setConflict] = useState<string>();
  const [question, ask] = useState<Question>();
  const [showsVersions, setShowsVersions] = useState(false);
  const forgetFile = useRef<() => void>(null);

  async function saveUnlessChanged(): Promise<boolean> {
    try {
      await draft.save();
      return true;
    } catch (error) {
      if (!hasStatus(error, 409)) throw error;
      setConflict((error as Error).message);
      return false;
    }
  }
  async function publishDraft(replaces?: number) {
    const reply = await api.post("jobs/{job}/draft/publish", {
      path,
      body: { replaces },
      headers: ifMatch(draft.etag()),
    });
    notify(t("Version {version} is published", { version: reply.version }));
  }
  const save = useAction(saveUnlessChanged);
  const publish = useAction(async () => {
    if (!(await saveUnlessChanged())) return;
    const now = await api.get("jobs/{job}/versions", { path });
    const newest = now.items.find(({ current }) => current);
    if (!newest || newest.version === now.draft?.based_on) return publishDraft();
    ask({
      title: t("Publish over version {version}", { version: newest.version }),
      text: t("{user} published it after this draft was begun. The draft does not have its changes.", {
        user: newest.created_by,
      }),
      act: () => publishDraft(newest.version),
    });
  });
  const importFile = useAction(async (file: File) => {
    forgetFile.current?.();
    if (file.size > LARGEST_FILE) throw new Error(t("A diagram may be up to 8 MiB"));
    const xml = decodeXml(await file.arrayBuffer());
    if (!draft.isUnsaved) return draft.replace(xml);
    ask({ title: t("Import"), text: t("It replaces your unsaved changes."), act: () => draft.replace(xml) });
  });
  const busy = !draft.modeler || save.isPending || publish.isPending;
  useHotkeys([["mod+S", () => !readOnly && !busy && draft.isUnsaved && save.mutate()]], [], true);

  const errors = draft.problems?.filter(({ severity }) => severity !== "warning").length;
  const quiet = { variant: "subtle", color: "gray", px: 10, disabled: !draft.modeler };
  const discard = { title: t("Discard changes"), text: t("Your unsaved changes are deleted."), act: draft.reload };
  return (
    <div className="toolbar">
      {draft.isUnsaved ? (
        <Badge color="yellow">{t("Unsaved changes")}</Badge>
      ) : hasDraft ? (
        <Badge color="blue">{t("Draft saved")}</Badge>
      ) : (
        versions.data && (
          <Badge color={version ? "teal" : "gray"}>
            {version ? t("Published v{version}", { version }) : t("Not published")}
          </Badge>
        )
      )}
      {!!draft.problems?.length && (
        <Badge
          component="button"
          color={errors ? "red" : "yellow"}
          style={{ cursor: "pointer" }}
          onClick={() => selectionOf(draft.modeler!).select(null)}
        >
          {t("Problems: {count}", { count: draft.problems.length })}
        </Badge>
      )}
      <div style={{ flex: 1 }} />
      {draft.isUnsaved && (
        <Button {...quiet} onClick={() => ask(discard)}>
          {discard.title}
        </Button>
      )}
      {!readOnly && (
        <FileButton accept=".bpmn,.xml" resetRef={forgetFile} onChange={(file) => file && importFile.mutate(file)}>
          {(props) => (
            <Button {...quiet} {...props}>
              {t("Import")}
            </Button>
          )}
        </FileButton>
      )}
      <Button {...quiet} onClick={async () => exportDiagram(job, await draft.current())}>
        {t("Export")}
      </Button>
      <Button {...quiet} onClick={() => setShowsVersions(true)}>
        {t("Versions")}
      </Button>
      {!readOnly && (
        <>
          <Button variant="default" disabled={busy || !draft.isUnsaved} onClick={() => save.mutate()}>
            {t("Save draft")}
          </Button>
          <Button disabled={busy || !(draft.isUnsaved || hasDraft)} onClick={() => publish.mutate()}>
            {t("Publish")}
          </Button>
        </>
      )}
      {conflict && <ConflictDialog {...{ job, draft }} detail={conflict} onClose={() => setConflict(undefined)} />}
      {question && <Confirm {...question} onClose={() => ask(undefined)} />}
      {showsVersions && (
        <VersionsDrawer {...{ job, draft, hasDraft, readOnly }} onClose={() => setShowsVersions(false)} />
      )}
    </div>
  );
}
