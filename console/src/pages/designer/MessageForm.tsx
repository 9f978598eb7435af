/** The message that a node waits for or sends. */

import type { Element, Moddle } from "bpmn-js/lib/model/Types";
import { canvasOf, elementsOf } from "@/diagram/canvas";
import type { Model } from "@/diagram/moddle";
import { t } from "@/i18n";
import type { Editor } from "./editor";
import { Entries, Section, TextField } from "./fields";

/** The task itself or the event's definition, whichever has the messageRef. */
export function messageHolderOf(model: Model): Model | undefined {
  if (model.$type === "bpmn:SendTask" || model.$type === "bpmn:ReceiveTask") return model;
  return model.eventDefinitions?.find(({ $type }: Model) => $type === "bpmn:MessageEventDefinition");
}

export const sendsMessage = (editor: Editor) => editor.is("SendTask", "ThrowEvent") && !!messageHolderOf(editor.model);

/** A message that other nodes use too is copied first, so that a form changes only its own node. */
function changeMessage(editor: Editor, holder: Model, change: Record<string, string | undefined>) {
  const { modeler } = editor;
  const old: Model | undefined = holder.messageRef;
  const isShared = elementsOf(modeler)
    .getAll()
    .map(({ businessObject }) => businessObject && messageHolderOf(businessObject))
    .some((other) => other && other !== holder && other.messageRef === old);
  if (old && !isShared) return editor.set(change, old);
  const root: Model = modeler.getDefinitions();
  const message = editor.create("bpmn:Message", {}, root);
  if (old) modeler.get<Model>("moddleCopy").copyElement(old, message);
  message.id = modeler.get<Moddle>("moddle").ids.nextPrefixed("Message_");
  for (const [name, value] of Object.entries(change)) message.set(name, value);
  editor.modeling.updateModdleProperties(canvasOf(modeler).getRootElement() as Element, root, {
    rootElements: [...root.get("rootElements"), message],
  });
  editor.set({ messageRef: message }, holder);
}

export function MessageForm({ editor, holder }: { editor: Editor; holder: Model }) {
  const declared: Model[] = editor.modeler.getDefinitions().get("rootElements");
  const names = declared.flatMap(
    (each) => (each.$type === "bpmn:Message" && each !== holder.messageRef && each.name) || [],
  );
  const field = (name: string) => ({
    value: String(holder.messageRef?.get(name) ?? ""),
    onChange: (text: string) => changeMessage(editor, holder, { [name]: text || undefined }),
  });
  const startsRun = editor.is("StartEvent") && !editor.model.$parent?.triggeredByEvent;
  return (
    <>
      <TextField
        label={t("Message")}
        required
        placeholder="paid"
        description={startsRun ? t("The job needs a trigger for this message") : undefined}
        options={names}
        {...field("name")}
      />
      {!startsRun && (
        <TextField
          label={t("Key")}
          placeholder="${order}"
          description={t("Says whom the message is for")}
          {...field("baton:key")}
        />
      )}
      {sendsMessage(editor) && (
        <Section title={t("Inputs")} open>
          <Entries
            editor={editor}
            kind="baton:Input"
            example="${total}"
            hint={t("The variables that the message carries")}
          />
        </Section>
      )}
    </>
  );
}
