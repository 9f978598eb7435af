/** A task drawn in Attemper keeps its settings in Camunda's markup, which bpmn-js holds as untyped elements. */

import { Text, Textarea } from "@mantine/core";
import { useContext } from "react";
import type { Model } from "@/diagram/moddle";
import { t } from "@/i18n";
import type { Editor } from "./editor";
import { PanelContext, Section } from "./fields";

const CAMUNDA = "http://camunda.org/schema/1.0/bpmn";

const named = (elements: Model[] | undefined, name: string) =>
  (elements ?? []).filter(({ $descriptor: { ns } }) => ns.uri === CAMUNDA && ns.localName === name);

/** What the task runs, such as ${ftp2LocalTask}. It stands for a node type. */
export const delegateOf = (model: Model): string | undefined =>
  Object.entries<string>(model.$attrs).find(([name]) => name.endsWith(":delegateExpression"))?.[1];

export function AttemperInputs({ editor }: { editor: Editor }) {
  const { readOnly } = useContext(PanelContext);
  const delegate = delegateOf(editor.model);
  const inputs = named(editor.model.extensionElements?.values, "inputOutput").flatMap(({ $children }) =>
    named($children, "inputParameter").map((input) => ({
      name: input.name,
      holder: named(input.$children, "script")[0] ?? input,
    })),
  );
  if (!delegate && !inputs.length) return null;
  return (
    <Section title={t("Attemper's inputs")} open>
      {delegate && (
        <Text size="sm" c="dimmed" className="mono wraps">
          {delegate}
        </Text>
      )}
      {inputs.map(({ name, holder }, index) => (
        <Textarea
          key={index}
          label={name}
          autosize
          maxRows={10}
          spellCheck={false}
          readOnly={readOnly || !!holder.$children}
          placeholder={holder.$children && t("A list or a map, which is kept as it is")}
          value={holder.$body ?? ""}
          onChange={(event) => editor.set({ $body: event.target.value || undefined }, holder)}
        />
      ))}
    </Section>
  );
}
