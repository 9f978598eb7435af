import { Badge, Button, FileButton } from "@mantine/core";
import { useHotkeys } from "@mantine/hooks";
import { useRef, useState } from "react";
import { hasStatus } from "@/api/client";
import { useAction } from "@/api/hooks";
import { selectionOf } from "@/diagram/canvas";
import { exportDiagram } from "@/diagram/flows";
import { listProcesses } from "@/diagram/processes";
import { decodeXml } from "@/diagram/xml";
import { t } from "@/i18n";
import { Confirm, type Question } from "@/ui/controls";
import { ConflictDialog } from "./ConflictDialog";
import type { Draft } from "./draft";
import { PublishDialog } from "./PublishDialog";
import { StandingBadge } from "./Standing";
import { VersionsDrawer } from "./Versions";

const LARGEST_FILE = 8 * 1024 * 1024;

export function Toolbar({ job, draft, readOnly }: { job: string; draft: Draft; readOnly: boolean }) {
  const [dialog, setDialog] = useState<"conflict" | "publish" | "versions">();
  const close = () => setDialog(undefined);
  const [question, ask] = useState<Question>();
  const forgetFile = useRef<() => void>(null);
  const { etag, version, isReplacement } = draft.base();
  const isFromDraft = !!etag && !version;

  const save = useAction(async () => {
    if (isFromDraft && isReplacement) return setDialog("conflict");
    await draft.save().catch((error) => {
      if (!hasStatus(error, 409)) throw error;
      setDialog("conflict");
    });
  });
  const importFile = useAction(async (file: File) => {
    forgetFile.current?.();
    if (file.size > LARGEST_FILE) throw new Error(t("A diagram may be up to 8 MiB"));
    const xml = decodeXml(await file.arrayBuffer());
    if (!listProcesses(xml).length) throw new Error(t("The file has no process with nodes, so nothing was imported"));
    if (!draft.isUnsaved) return draft.replace(xml);
    ask({ title: t("Import"), text: t("It replaces your unsaved changes."), act: () => draft.replace(xml) });
  });
  const busy = !draft.modeler || save.isPending || dialog === "publish";
  useHotkeys([["mod+S", () => !readOnly && !busy && draft.isUnsaved && save.mutate()]], [], true);

  const errors = draft.problems?.filter(({ severity }) => severity !== "warning").length;
  const quiet = { variant: "subtle", color: "gray", px: 10, disabled: !draft.modeler };
  const discard = { title: t("Discard changes"), text: t("Your unsaved changes are deleted."), act: draft.reload };
  return (
    <div className="toolbar">
      <StandingBadge {...{ job, draft }} />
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
      <Button {...quiet} onClick={() => setDialog("versions")}>
        {t("Versions")}
      </Button>
      {!readOnly && (
        <>
          <Button variant="default" disabled={busy || !draft.isUnsaved} onClick={() => save.mutate()}>
            {t("Save draft")}
          </Button>
          <Button disabled={busy || !(draft.isUnsaved || isFromDraft)} onClick={() => setDialog("publish")}>
            {t("Publish")}
          </Button>
        </>
      )}
      {dialog === "conflict" && <ConflictDialog {...{ job, draft }} onClose={close} />}
      {dialog === "publish" && <PublishDialog {...{ job, draft }} onClose={close} />}
      {dialog === "versions" && <VersionsDrawer {...{ job, draft, readOnly }} onClose={close} />}
      {question && <Confirm {...question} onClose={() => ask(undefined)} />}
    </div>
  );
}
