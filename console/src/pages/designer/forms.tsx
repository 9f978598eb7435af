/** The settings that BPMN itself defines: flows, events, calls and loops. */

import { Anchor, Checkbox, Select, Stack } from "@mantine/core";
import type { Connection, Element } from "bpmn-js/lib/model/Types";
import type Rules from "diagram-js/lib/features/rules/Rules";
import { useContext } from "react";
import { useAll } from "@/api/hooks";
import { elementsOf, selectionOf } from "@/diagram/canvas";
import type { Model } from "@/diagram/moddle";
import { realId } from "@/diagram/xml";
import { t } from "@/i18n";
import { Editor } from "./editor";
import { Choice, Entries, PanelContext, Section, SettledField, TextField } from "./fields";

type Props = { editor: Editor };

const titleOf = (element: Element): string => element.businessObject.name || realId(element.id);

export function NodePicker({ editor, label, onPick }: Props & { label: string; onPick: (node: Element) => void }) {
  const registry = elementsOf(editor.modeler);
  const nodes = registry.filter(
    (each) => each.type !== "label" && each.parent && each.businessObject.$instanceOf("bpmn:FlowNode"),
  ) as Element[];
  const data = nodes
    .filter((node) => node !== editor.element)
    .map((node) => ({ value: node.id, label: titleOf(node) }));
  return (
    <Select
      label={label}
      searchable
      limit={50}
      data={data}
      value={null}
      onChange={(id) => id && onPick(registry.get(id) as Element)}
    />
  );
}

export function FlowForm({ editor }: Props) {
  const { readOnly } = useContext(PanelContext);
  const source = new Editor(editor.modeler, (editor.element as Connection).source as Element);
  const isDefault = source.model.default === editor.model;
  if (source.is("ParallelGateway", "EventBasedGateway")) return null;
  function toggleDefault() {
    if (editor.model.conditionExpression) editor.set({ conditionExpression: undefined });
    source.set({ default: isDefault ? undefined : editor.model });
  }
  return (
    <>
      {!isDefault && (
        <TextField label={t("Condition")} placeholder="${total > 0}" {...editor.expression("conditionExpression")} />
      )}
      {source.is("Gateway", "Activity") && (
        <Checkbox
          label={t("Default flow")}
          description={t("Taken when no other condition is true")}
          disabled={readOnly}
          checked={isDefault}
          onChange={toggleDefault}
        />
      )}
    </>
  );
}

export function NextSteps({ editor }: Props) {
  const { readOnly } = useContext(PanelContext);
  const { modeler, element } = editor;
  const flows = element.outgoing.filter(({ type }) => type === "bpmn:SequenceFlow");
  function connect(target: Element) {
    if (modeler.get<Rules>("rules").allowed("connection.create", { source: element, target }))
      editor.modeling.connect(element, target);
  }
  return (
    <Section title={t("Next")} open={editor.is("Gateway")}>
      <Stack gap={4} fz="sm">
        {flows.map((flow) => (
          <Anchor
            key={flow.id}
            component="button"
            ta="left"
            className="wraps"
            onClick={() => selectionOf(modeler).select(flow)}
          >
            → {titleOf(flow.target as Element)}{" "}
            {editor.model.default === flow.businessObject
              ? `(${t("Default flow")})`
              : flow.businessObject.conditionExpression?.body}
          </Anchor>
        ))}
      </Stack>
      {!readOnly && <NodePicker editor={editor} label={t("Connect to")} onPick={connect} />}
    </Section>
  );
}

const TIMERS = {
  timeDuration: { label: t("After a while"), examples: ["PT30M", "PT2H", "P1D"] },
  timeDate: { label: t("At a time"), examples: ["${run.business_date}T17:30"] },
  timeCycle: { label: t("Repeatedly"), examples: ["R/PT1H", "R3/PT10M"] },
};

export function EventForm({ editor, definition }: Props & { definition: Model }) {
  if (definition.$type === "bpmn:LinkEventDefinition") {
    return (
      <TextField
        label={t("Link")}
        description={t("A token goes from a link's start to the end that has the same name")}
        placeholder={editor.model.name}
        {...editor.attribute("name", definition)}
      />
    );
  }
  if (definition.$type === "bpmn:ErrorEventDefinition") {
    const placeholder = editor.is("CatchEvent") ? t("Any error") : "";
    return (
      <SettledField
        label={t("Error code")}
        placeholder={placeholder}
        value={definition.errorRef?.errorCode ?? ""}
        onChange={(code) => editor.setErrorCode(definition, code)}
      />
    );
  }
  if (definition.$type !== "bpmn:TimerEventDefinition") return null;
  const kind = (Object.keys(TIMERS).find((name) => definition.get(name)) ?? "timeDuration") as keyof typeof TIMERS;
  const write = (name: string, body: string) =>
    editor.set({ [kind]: undefined, [name]: editor.create("bpmn:FormalExpression", { body }, definition) }, definition);
  const kinds = Object.fromEntries(Object.entries(TIMERS).map(([name, { label }]) => [name, label]));
  const { examples } = TIMERS[kind];
  return (
    <>
      <Choice label={t("Fires")} required options={kinds} value={kind} onChange={(name) => write(name, "")} />
      <TextField
        label={t("When")}
        required
        description={t("In ISO 8601")}
        placeholder={examples[0]}
        options={examples}
        value={definition.get(kind)?.body ?? ""}
        onChange={(body) => write(kind, body)}
      />
    </>
  );
}

/** For a boundary event, or the start of an event subprocess. */
export function InterruptsField({ editor }: Props) {
  const { readOnly } = useContext(PanelContext);
  const [name, label] = editor.is("BoundaryEvent")
    ? ["cancelActivity", t("Stop the task")]
    : ["isInterrupting", t("Stop the rest of the flow")];
  const interrupts = editor.model.get(name);
  return (
    <Checkbox
      label={label}
      disabled={readOnly}
      checked={interrupts}
      onChange={() => editor.set({ [name]: !interrupts })}
    />
  );
}

export function CallForm({ editor }: Props) {
  const jobs = useAll("jobs").data?.map(({ name }) => name);
  return (
    <>
      <TextField label={t("Job")} required options={jobs} {...editor.attribute("calledElement")} />
      <Section title={t("Inputs")} open>
        <Entries
          editor={editor}
          kind="baton:Input"
          example="${market}"
          hint={t("The called job gets every variable, and these too")}
        />
      </Section>
    </>
  );
}

const LOOP = "bpmn:MultiInstanceLoopCharacteristics";
const STANDARD_LOOP = "bpmn:StandardLoopCharacteristics";

function StandardLoopForm({ editor, loop }: Props & { loop: Model }) {
  const { readOnly } = useContext(PanelContext);
  return (
    <>
      <TextField
        label={t("Repeat while")}
        placeholder="${loopCounter < 3}"
        {...editor.expression("loopCondition", loop)}
      />
      <TextField label={t("Most passes")} {...editor.attribute("loopMaximum", loop)} />
      <Checkbox
        label={t("Test before the first pass")}
        disabled={readOnly}
        checked={loop.testBefore}
        onChange={() => editor.set({ testBefore: !loop.testBefore }, loop)}
      />
    </>
  );
}

export function LoopForm({ editor }: Props) {
  const written: Model = editor.model.loopCharacteristics;
  const [loop, standard]: Model[] = [LOOP, STANDARD_LOOP].map((type) =>
    written?.$type === type ? written : undefined,
  );
  const setting = (name: string) => editor.attribute(`baton:${name}`, loop);
  function setMode(mode: string) {
    const isSequential = mode === "sequential";
    if (mode === "while") editor.set({ loopCharacteristics: standard ?? editor.create(STANDARD_LOOP, {}) });
    else if (loop && mode !== "once") editor.set({ isSequential }, loop);
    else editor.set({ loopCharacteristics: mode === "once" ? undefined : editor.create(LOOP, { isSequential }) });
  }
  const modes = {
    once: t("Once"),
    parallel: t("For each item, in parallel"),
    sequential: t("For each item, in turn"),
    while: t("While a condition is true"),
  };
  return (
    <Section title={t("Loop")} open={!!written}>
      <Choice
        aria-label={t("Loop")}
        required
        options={modes}
        value={loop ? (loop.isSequential ? "sequential" : "parallel") : standard ? "while" : "once"}
        onChange={setMode}
      />
      {standard && <StandardLoopForm editor={editor} loop={standard} />}
      {loop && (
        <>
          <div className="side-by-side">
            <TextField label={t("List")} placeholder="${markets}" {...setting("collection")} />
            <TextField label={t("Item's name")} placeholder="market" {...setting("item")} />
          </div>
          <div className="side-by-side">
            <TextField label={t("Number of passes")} {...editor.expression("loopCardinality", loop)} />
            {!loop.isSequential && <TextField label={t("Most at once")} placeholder="1000" {...setting("width")} />}
          </div>
          <div className="side-by-side">
            <TextField label={t("Collect")} placeholder="${result}" {...setting("collect")} />
            <TextField label={t("Into the variable")} {...setting("collectInto")} />
          </div>
          <TextField
            label={t("Stop early when")}
            placeholder="${nrOfCompletedInstances >= 3}"
            {...editor.expression("completionCondition", loop)}
          />
        </>
      )}
    </Section>
  );
}
