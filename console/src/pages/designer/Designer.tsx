import "./designer.css";
import { Alert } from "@mantine/core";
import { useHotkeys } from "@mantine/hooks";
import { IconArrowBackUp, IconArrowForwardUp } from "@tabler/icons-react";
import type CommandStack from "diagram-js/lib/command/CommandStack";
import { useEffect, useMemo } from "react";
import type { Problem, Schemas } from "@/api/client";
import { useGet, useReadOnce } from "@/api/hooks";
import { Marks, type Mark } from "@/diagram/marks";
import { Stage } from "@/diagram/Stage";
import { t } from "@/i18n";
import { useCan } from "@/shell/session";
import { IconButton } from "@/ui/controls";
import { Loaded } from "@/ui/states";
import { readDraft, useDraft, type Copy } from "./draft";
import { Palette } from "./Palette";
import { ProcessChoice } from "./ProcessChoice";
import { Properties } from "./Properties";
import { NewerOnServer } from "./Standing";
import { Toolbar } from "./Toolbar";

export default function Designer({ job }: { job: string }) {
  const types = useGet("node-types", {}, { staleTime: "static" });
  const copy = useReadOnce(["draft", job], () => readDraft(job));
  return (
    <Loaded query={types}>
      {(types) => <Loaded query={copy}>{(copy) => <Workbench {...{ job, types, copy }} />}</Loaded>}
    </Loaded>
  );
}

function marksOf(problems: Problem[]): Map<string, Mark> {
  const marks = new Map<string, Mark>();
  for (const { element, cause, severity } of problems) {
    if (!element) continue;
    const old = marks.get(element);
    const tone = severity === "warning" ? (old?.tone ?? "yellow") : "red";
    marks.set(element, { tone, badge: "!", title: old ? `${old.title}\n${cause}` : cause });
  }
  return marks;
}

/** The canvas must not change behind a dialog that shows what it is about to publish or save. */
const unlessDeciding = (act: () => void) => () => document.querySelector(".difference") || act();

function Workbench({ job, types, copy }: { job: string; types: Schemas["NodeType"][]; copy: Copy }) {
  const readOnly = !useCan("author");
  const draft = useDraft(job, copy, readOnly);
  const { modeler, problems } = draft;
  const marks = useMemo(() => modeler && new Marks(modeler), [modeler]);
  useEffect(() => marks?.update(marksOf(problems ?? [])));

  const undo = () => modeler?.get<CommandStack>("commandStack").undo();
  const redo = () => modeler?.get<CommandStack>("commandStack").redo();
  // The canvas handles these keys itself while it has the focus.
  useHotkeys(
    [
      ["mod+Z", unlessDeciding(undo)],
      ["mod+Y", unlessDeciding(redo)],
      ["mod+shift+Z", unlessDeciding(redo)],
    ],
    ["INPUT", "TEXTAREA", "svg"],
  );

  return (
    <>
      <Toolbar {...{ job, draft, readOnly }} />
      <NewerOnServer {...{ job, draft }} />
      {!readOnly && draft.lost.length > 0 && (
        <Alert
          color="orange"
          radius={0}
          p="xs"
          flex="none"
          withCloseButton
          closeButtonLabel={t("Close")}
          onClose={draft.forgetLost}
        >
          {t("Saving from the designer leaves these out: {what}", { what: draft.lost.slice(0, 10).join("; ") })}
        </Alert>
      )}
      <div className="workbench designer">
        {!readOnly && <Palette modeler={modeler} types={types} />}
        <Stage host={draft.host} viewer={modeler}>
          {!readOnly && <IconButton label={t("Undo")} icon={IconArrowBackUp} onClick={undo} />}
          {!readOnly && <IconButton label={t("Redo")} icon={IconArrowForwardUp} onClick={redo} />}
        </Stage>
        <aside className="inspector">
          {modeler && (
            <Properties {...{ job, modeler, types, readOnly }} problems={problems ?? []}>
              <ProcessChoice {...{ job, draft }} />
            </Properties>
          )}
        </aside>
      </div>
    </>
  );
}
