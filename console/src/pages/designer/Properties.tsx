import { Alert, Group, Stack, Text, UnstyledButton } from "@mantine/core";
import { IconX } from "@tabler/icons-react";
import type Modeler from "bpmn-js/lib/Modeler";
import type { Element } from "bpmn-js/lib/model/Types";
import { useEffect, useState, type ReactNode } from "react";
import type { Problem, Schemas } from "@/api/client";
import { useGet } from "@/api/hooks";
import { canvasOf, elementsOf, findElement, nodeTypeOf, reveal, selectionOf } from "@/diagram/canvas";
import { lookOf } from "@/diagram/icons";
import type { Model } from "@/diagram/moddle";
import { canvasId, realId } from "@/diagram/xml";
import { t } from "@/i18n";
import { faultOfProblem, problemInWords } from "@/api/faults";
import { IconButton } from "@/ui/controls";
import { labelOf } from "@/ui/schema";
import { Editor } from "./editor";
import { Entries, PanelContext, Section, SettledField, TextField } from "./fields";
import { CallForm, EventForm, FlowForm, InterruptsField, LoopForm, NextSteps, NodePicker } from "./forms";
import { MessageForm, messageHolderOf } from "./MessageForm";
import { OtherMarkup } from "./OtherMarkup";
import { TaskForm } from "./TaskForm";

type Props = {
  job: string;
  modeler: Modeler;
  types: Schemas["NodeType"][];
  problems: Problem[];
  readOnly: boolean;
  /** Shown for the diagram as a whole. */
  children: ReactNode;
};

const RUN_FACTS = ["run.business_date", "run.id", "run.job"];
const MOST_PROBLEMS = 50;

export function Properties({ job, modeler, types, problems, readOnly, children }: Props) {
  const [, redraw] = useState({});
  useEffect(() => {
    const events = ["selection.changed", "commandStack.changed", "import.done", "root.set"];
    const changed = () => redraw({});
    modeler.on(events, changed);
    return () => modeler.off(events, changed);
  }, [modeler]);
  const { parameters = {}, shared_parameters: shared = [] } = useGet("jobs/{job}", { path: { job } }).data ?? {};
  const outputs = elementsOf(modeler)
    .getAll()
    .flatMap((each) => each.businessObject?.extensionElements?.values ?? [])
    .flatMap((entry: Model) => (entry.$type === "baton:Output" && entry.name) || []);

  const selected = selectionOf(modeler).get() as Element[];
  const element =
    selected.length === 1 ? (selected[0].labelTarget ?? selected[0]) : (canvasOf(modeler).getRootElement() as Element);
  if (!element.businessObject) return null;
  const editor = new Editor(modeler, element);
  const isRoot = !element.parent;
  const shown = problems.filter((problem) => isRoot || problem.element === realId(element.id));
  const names = [...Object.keys(parameters), ...outputs, ...shared, ...RUN_FACTS];

  return (
    <PanelContext value={{ job, readOnly, names, faults: isRoot ? [] : shown.map(faultOfProblem) }}>
      <Stack key={element.di?.id ?? element.id} gap="sm" p="md">
        <Group justify="space-between" h={22} align="center">
          <Text fw={600}>{isRoot ? t("Diagram") : kindOf(editor.model)}</Text>
          {!isRoot && (
            <IconButton
              label={t("Back to the diagram")}
              icon={IconX}
              onClick={() => selectionOf(modeler).select(null)}
            />
          )}
        </Group>
        {isRoot && children}
        {editor.is("FlowElement", "Process") && <TextField label={t("Name")} {...editor.attribute("name")} />}
        {isRoot ? (
          <NodePicker editor={editor} label={t("Find a node")} onPick={({ id }) => reveal(modeler, realId(id))} />
        ) : (
          <ElementForm editor={editor} types={types} />
        )}
        {isRoot && <OtherMarkup editor={editor} />}
        {isRoot && !readOnly && (
          <Text size="sm" c="dimmed">
            {t("Drag a node from the palette, or click it to add it after the selected one.")}
          </Text>
        )}
        {shown.length > 0 && (
          <Stack gap={6} className={isRoot ? "problems" : "problems in-view"}>
            {shown.slice(0, MOST_PROBLEMS).map(({ element: id, ...problem }, index) => (
              <UnstyledButton key={index} onClick={() => id && reveal(modeler, id)}>
                <Alert color={problem.severity === "warning" ? "yellow" : "red"} p="xs" className="wraps">
                  {isRoot && id && <b>{findElement(modeler, id)?.businessObject.name || id}: </b>}
                  {problemInWords(problem)}
                </Alert>
              </UnstyledButton>
            ))}
          </Stack>
        )}
      </Stack>
    </PanelContext>
  );
}

function kindOf(model: Model): string {
  const type = nodeTypeOf(model);
  const definition = model.eventDefinitions?.[0]?.$type;
  if (definition === "bpmn:TimerEventDefinition") return t("Timer");
  if (definition === "bpmn:LinkEventDefinition") return t("Link");
  if (model.triggeredByEvent) return t("Event subprocess");
  if (model.$type === "bpmn:EventBasedGateway") return t("First event");
  if (messageHolderOf(model))
    return model.$instanceOf("bpmn:ThrowEvent") || model.$type === "bpmn:SendTask"
      ? t("Send a message")
      : t("Await a message");
  return type
    ? lookOf(type).label
    : labelOf(
        model.$type
          .slice("bpmn:".length)
          .replace(/\B[A-Z]/g, "_$&")
          .toLowerCase(),
      );
}

function ElementForm({ editor, types }: { editor: Editor; types: Props["types"] }) {
  const [definition] = editor.model.eventDefinitions ?? [];
  const messageHolder = messageHolderOf(editor.model);
  const isHandler = editor.model.triggeredByEvent;
  const startsHandler = editor.is("StartEvent") && editor.model.$parent?.triggeredByEvent;
  const hasResult =
    editor.is("Activity", "BoundaryEvent") || startsHandler || (editor.is("IntermediateCatchEvent") && messageHolder);
  const mayGoOnBeside =
    (editor.is("BoundaryEvent") || startsHandler) && definition?.$type !== "bpmn:ErrorEventDefinition";
  function rename(id: string) {
    if (!/^[\p{L}\d_.-]+$/u.test(id)) return t("Letters, digits, - and _");
    if (editor.modeler.get<Model>("moddle").ids.assigned(canvasId(id))) return t("Another element has this id");
    editor.set({ id: canvasId(id) });
  }
  return (
    <>
      {editor.is("ServiceTask", "ScriptTask") && <TaskForm editor={editor} types={types} />}
      {editor.is("UserTask") && (
        <TextField
          label={t("Approvers")}
          description={t("Users or groups, with commas between them. Whoever started the run cannot approve")}
          placeholder={t("Any operator")}
          {...editor.attribute("baton:approvers")}
        />
      )}
      {editor.is("CallActivity") && <CallForm editor={editor} />}
      {editor.is("SequenceFlow") && <FlowForm editor={editor} />}
      {definition && <EventForm editor={editor} definition={definition} />}
      {messageHolder && <MessageForm editor={editor} holder={messageHolder} />}
      {mayGoOnBeside && <InterruptsField editor={editor} />}
      {hasResult && (
        <Section title={t("Outputs")} open={editor.entries("baton:Output").length > 0}>
          <Entries
            editor={editor}
            kind="baton:Output"
            example="${result}"
            hint={t("Variables to set when the node ends, from its result")}
          />
        </Section>
      )}
      {editor.is("Activity") && !isHandler && <LoopForm editor={editor} />}
      {editor.is("FlowNode") && !editor.is("EndEvent") && !isHandler && <NextSteps editor={editor} />}
      <OtherMarkup editor={editor} />
      <Section title={t("Id")}>
        <SettledField
          aria-label={t("Id")}
          description={t("Names it in logs, the API and the command line")}
          value={realId(editor.element.id)}
          onChange={rename}
        />
      </Section>
    </>
  );
}
