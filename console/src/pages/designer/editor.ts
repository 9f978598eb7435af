import type Modeling from "bpmn-js/lib/features/modeling/Modeling";
import type Modeler from "bpmn-js/lib/Modeler";
import type { Element, Moddle } from "bpmn-js/lib/model/Types";
import { canvasOf } from "@/diagram/canvas";
import type { Model } from "@/diagram/moddle";

export type EntryKind = "baton:Input" | "baton:Output";
export type Entry = { name: string; value: string };

/** Changes to one element. Each goes through the modeller, so it can be undone. */
export class Editor {
  readonly model: Model;
  readonly modeling: Modeling;

  constructor(
    readonly modeler: Modeler,
    readonly element: Element,
  ) {
    this.model = element.businessObject;
    this.modeling = modeler.get<Modeling>("modeling");
  }

  is = (...types: string[]) => types.some((type) => this.model.$instanceOf(`bpmn:${type}`));

  create(type: string, properties: object, parent: Model = this.model): Model {
    const created = this.modeler.get<Moddle>("moddle").create(type, properties);
    created.$parent = parent;
    return created;
  }

  set(properties: object, on: Model = this.model) {
    if (on === this.model) this.modeling.updateProperties(this.element, properties);
    else this.modeling.updateModdleProperties(this.element, on, properties);
  }

  /** Props for a text field that edits an attribute. Empty text removes it. */
  attribute(name: string, on: Model = this.model) {
    return {
      value: String(on.get(name) ?? ""),
      onChange: (text: string) => this.set({ [name]: text || undefined }, on),
    };
  }

  /** Likewise for a child that holds an expression. */
  expression(name: string, on: Model = this.model) {
    return {
      value: String(on.get(name)?.body ?? ""),
      onChange: (body: string) =>
        this.set({ [name]: body ? this.create("bpmn:FormalExpression", { body }, on) : undefined }, on),
    };
  }

  private extensions = (): Model[] => this.model.extensionElements?.get("values") ?? [];

  entries(kind: EntryKind): Entry[] {
    return this.extensions()
      .filter(({ $type }) => $type === kind)
      .map(({ name = "", value = "" }) => ({ name, value }));
  }

  /** Other extension elements stay as they are. */
  setEntries(kind: EntryKind, entries: Entry[]) {
    const holder = this.model.extensionElements ?? this.create("bpmn:ExtensionElements", {});
    const others = this.extensions().filter(({ $type }) => $type !== kind);
    const values = [...others, ...entries.map((entry) => this.create(kind, entry, holder))];
    if (this.model.extensionElements) return this.set({ values }, holder);
    holder.set("values", values);
    this.set({ extensionElements: holder });
  }

  /** Props for a text field that edits one baton:input. */
  input(name: string) {
    const entries = this.entries("baton:Input");
    const old = entries.find((entry) => entry.name === name);
    const changed = (value: string) =>
      old ? entries.map((entry) => (entry === old ? { name, value } : entry)) : [...entries, { name, value }];
    return {
      value: old?.value ?? "",
      onChange: (value: string) =>
        this.setEntries("baton:Input", value ? changed(value) : entries.filter((entry) => entry !== old)),
    };
  }

  /** Points an error event at the <error> with this code, declaring one if need be. */
  setErrorCode(definition: Model, errorCode: string) {
    const root: Model = this.modeler.getDefinitions();
    const declared: Model[] = root.get("rootElements");
    let error = errorCode ? declared.find((each) => each.errorCode === errorCode) : undefined;
    if (errorCode && !error) {
      error = this.create(
        "bpmn:Error",
        { errorCode, id: this.modeler.get<Moddle>("moddle").ids.nextPrefixed("Error_") },
        root,
      );
      this.modeling.updateModdleProperties(canvasOf(this.modeler).getRootElement() as Element, root, {
        rootElements: [...declared, error],
      });
    }
    this.set({ errorRef: error }, definition);
  }
}
