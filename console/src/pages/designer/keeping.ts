/** Modules that stop bpmn-js from dropping the parts of a file that it does not understand or draw. */

import type { Moddle } from "bpmn-js/lib/model/Types";
import type Canvas from "diagram-js/lib/core/Canvas";
import type ElementRegistry from "diagram-js/lib/core/ElementRegistry";
import type EventBus from "diagram-js/lib/core/EventBus";
import type { Model } from "@/diagram/moddle";

const BEFORE_THE_OTHERS = 5000;

function* selfAndParents(model: Model | undefined): Generator<Model> {
  for (; model; model = model.$parent) yield model;
}

/** Changing an element's type and pasting both copy it, and would copy only the markup that bpmn-js has a type for. */
export function copyOtherMarkup(eventBus: EventBus, moddle: Moddle) {
  function clone(element: Model, parent: Model): Model {
    const { $type, $children, ...own } = element;
    const copy = moddle.createAny($type, element.$descriptor.ns.uri, own);
    copy.$parent = parent;
    if ($children) copy.$children = $children.map((child: Model) => clone(child, copy));
    return copy;
  }
  eventBus.on("moddleCopy.canCopyProperty", ({ parent, property }: Record<string, Model>) =>
    property?.$descriptor?.isGeneric ? clone(property, parent) : undefined,
  );
  eventBus.on("moddleCopy.canCopyProperties", BEFORE_THE_OTHERS, (context: Record<string, Model>) => {
    const { sourceElement: source, targetElement: target } = context;
    for (const [name, value] of Object.entries(source.$attrs ?? {})) {
      target.set(name, value);
      // The copy may be pasted into an imported file that does not declare the prefix.
      const declaration = `xmlns:${name.split(":")[0]}`;
      const declarer = [...selfAndParents(source)].find((each) => each.$attrs?.[declaration]);
      if (declarer) target.$attrs[declaration] = declarer.$attrs[declaration];
    }
  });
}
copyOtherMarkup.$inject = ["eventBus", "moddle"];

/** Saving lists a plane's shapes afresh from the canvas, which lacks some, such as those of a process with no pool. */
export function keepUndrawnShapes(eventBus: EventBus, canvas: Canvas, registry: ElementRegistry) {
  let undrawn: [plane: Model, shapes: Model[]][] = [];
  eventBus.on("import.done", () => {
    const drawn = new Set(registry.getAll().map((element) => element.di));
    const planes: Model[] = canvas.getRootElements().flatMap((root) => root.di ?? []);
    undrawn = planes.map((plane) => [plane, plane.get("planeElement").filter((each: Model) => !drawn.has(each))]);
  });
  const isInFile = (model?: Model) => [...selfAndParents(model)].some(({ $type }) => $type === "bpmn:Definitions");
  eventBus.on("saveXML.start", () => {
    for (const [plane, shapes] of undrawn) {
      const kept = shapes.filter(({ bpmnElement }) => isInFile(bpmnElement));
      plane.set("planeElement", [...new Set([...plane.get("planeElement"), ...kept])]);
    }
  });
}
keepUndrawnShapes.$inject = ["eventBus", "canvas", "elementRegistry"];
