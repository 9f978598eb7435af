import "./designer.css";
import { Alert } from "@mantine/core";
import { useHotkeys } from "@mantine/hooks";
import { IconArrowBackUp, IconArrowForwardUp } from "@tabler/icons-react";
import { useQuery } from "@tanstack/react-query";
import type CommandStack from "diagram-js/lib/command/CommandStack";
import { useEffect, useMemo } from "react";
import type { Problem, Schemas } from "@/api/client";
import { useGet } from "@/api/hooks";
import { Marks, type Mark } from "@/diagram/marks";
import { Stage } from "@/diagram/Stage";
import { t } from "@/i18n";
import { useCan } from "@/shell/session";
import { IconButton } from "@/ui/controls";
import { Loaded } from "@/ui/states";
import { readDraft, useDraft, type Copy } from "./draft";
import { Palette } from "./Palette";
import { Properties } from "./Properties";
import { Toolbar } from "./Toolbar";

export default function Designer({ job }: { job: string }) {
  const types = useGet("node-types", {}, { staleTime: "static" });
  const copy = useQuery({ queryKey: ["draft", job], queryFn: () => readDraft(job), gcTime: 0, staleTime: "static" });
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
      ["mod+Z", undo],
      ["mod+Y", redo],
      ["mod+shift+Z", redo],
    ],
    ["INPUT", "TEXTAREA", "svg"],
  );

  return (
    <>
      <Toolbar {...{ job, draft, readOnly }} />
      {!readOnly && draft.lost.length > 0 && (
        <Alert
          color="orange"
          radius={0}
          p="xs"
          withCloseButton
          closeButtonLabel={t("Close")}
          onClose={draft.forgetLost}
        >
          {t("Saving from the designer leaves these out: {what}", { what: draft.lost.slice(0, 10).join("; ") })}
        </Alert>
      )}
      <div className="workbench">
        {!readOnly && <Palette modeler={modeler} types={types} />}
        <Stage host={draft.host} viewer={modeler}>
          {!readOnly && <IconButton label={t("Undo")} icon={IconArrowBackUp} onClick={undo} />}
          {!readOnly && <IconButton label={t("Redo")} icon={IconArrowForwardUp} onClick={redo} />}
        </Stage>
        <aside className="inspector">
          {modeler && <Properties {...{ job, modeler, types, readOnly }} problems={problems ?? []} />}
        </aside>
      </div>
    </>
  );
}
