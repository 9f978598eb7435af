import { Group, Input, Text } from "@mantine/core";
import { IconX } from "@tabler/icons-react";
import { useContext } from "react";
import type { Model } from "@/diagram/moddle";
import { t } from "@/i18n";
import { IconButton } from "@/ui/controls";
import type { Editor } from "./editor";
import { PanelContext, Section } from "./fields";
import { messageHolderOf, sendsMessage } from "./MessageForm";

type Markup = { name: string; text: string; remove: () => void };

const attributesInWords = (element: Model) =>
  Object.entries(element)
    .filter(([name]) => !/^(\$|xmlns)/.test(name))
    .map(([name, value]) => `${name}="${value}"`)
    .join(" ");

function markupOn(editor: Editor, model: Model): Markup[] {
  const attributes = Object.entries<string>(model.$attrs)
    .filter(([name]) => !/^(xmlns|xsi:|baton:resources$)/.test(name))
    .map(([name, text]) => ({ name, text, remove: () => editor.set({ [name]: undefined }, model) }));
  const holder = model.extensionElements;
  const values: Model[] = holder?.values ?? [];
  // Inputs that a change of type has left where no form shows them count too.
  const takesInputs = editor.is("ServiceTask", "ScriptTask", "CallActivity") || sendsMessage(editor);
  const elements = values
    .filter((each) => each.$descriptor.isGeneric || (each.$type === "baton:Input" && !takesInputs))
    .map((each) => ({
      name: each.$type,
      text: attributesInWords(each),
      remove: () => editor.set({ values: values.filter((other) => other !== each) }, holder),
    }));
  return [...attributes, ...elements];
}

/** What other tools wrote on an element, which no form shows. The engine refuses some of it, so each can be removed. */
export function OtherMarkup({ editor }: { editor: Editor }) {
  const { readOnly } = useContext(PanelContext);
  const { model } = editor;
  const holders = [model, model.processRef, model.loopCharacteristics, ...(model.eventDefinitions ?? [])];
  holders.push(messageHolderOf(model)?.messageRef);
  const markup = holders.filter(Boolean).flatMap((holder) => markupOn(editor, holder));
  if (!markup.length) return null;
  return (
    <Section title={t("Other tools' markup")} open>
      <Input.Description>{t("It is saved as it came. Remove what is marked as not supported")}</Input.Description>
      {markup.map(({ name, text, remove }, index) => (
        <Group key={index} gap={4} wrap="nowrap" align="start">
          <Text fz={12} flex={1} miw={0} lineClamp={3} className="mono wraps">
            <b>{name}</b> {text}
          </Text>
          {!readOnly && <IconButton label={t("Remove {name}", { name })} icon={IconX} onClick={remove} />}
        </Group>
      ))}
    </Section>
  );
}
