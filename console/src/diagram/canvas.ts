/** What the designer's modeller and the run's viewer share. */

import "bpmn-js/dist/assets/diagram-js.css";
import "bpmn-js/dist/assets/bpmn-js.css";
import "./diagram.css";
import type BaseViewer from "bpmn-js/lib/BaseViewer";
import type BpmnRenderer from "bpmn-js/lib/draw/BpmnRenderer";
import type { Element } from "bpmn-js/lib/model/Types";
import type Canvas from "diagram-js/lib/core/Canvas";
import type ElementRegistry from "diagram-js/lib/core/ElementRegistry";
import type EventBus from "diagram-js/lib/core/EventBus";
import type Selection from "diagram-js/lib/features/selection/Selection";
import { getBBox } from "diagram-js/lib/util/Elements";
import { t } from "@/i18n";
import { theme } from "@/shell/theme";
import { hideWhatIsOutOfView } from "./culling";
import { lookOf } from "./icons";
import { baton, type Model } from "./moddle";
import { toCanvas } from "./preparing";
import { canvasId, ID_ATTRIBUTES, realId } from "./xml";

const TYPE_BY_TAG: Record<string, string> = {
  "bpmn:ScriptTask": "script",
  "bpmn:UserTask": "wait",
  "bpmn:CallActivity": "call",
};

/** http, sql, script and so on, for the elements that have an icon. */
export const nodeTypeOf = (model: Model): string | undefined =>
  model.$type === "bpmn:ServiceTask" ? (model.get("baton:type") ?? "") : TYPE_BY_TAG[model.$type];

function drawIcons(eventBus: EventBus, renderer: BpmnRenderer) {
  eventBus.on("render.shape", 1500, ({ gfx, element }: { gfx: SVGElement; element: Element }) => {
    const type = element.type === "label" ? undefined : nodeTypeOf(element.businessObject);
    if (type === undefined) return;
    const box = renderer.handlers["bpmn:Task"](gfx, element);
    if (type === "call") box.style.strokeWidth = "3px";
    const icon = gfx.appendChild(document.createElementNS("http://www.w3.org/2000/svg", "use"));
    icon.setAttribute("href", `#node-icon-${lookOf(type).key}`);
    icon.setAttribute("transform", "translate(7 6)");
    return box;
  });
}
drawIcons.$inject = ["eventBus", "bpmnRenderer"];

/** For a diagram that is only looked at: a task with no name shows its id, as lists name it. */
export function nameUnnamed(eventBus: EventBus) {
  eventBus.on("shape.add", ({ element: { businessObject: model } }: { element: Element }) => {
    if (model.$instanceOf("bpmn:Activity")) model.name ||= realId(model.id);
  });
}
nameUnnamed.$inject = ["eventBus"];

export function canvasOptions(container: HTMLElement, ...modules: object[]) {
  const font = { fontFamily: theme.fontFamily, fontSize: 12 };
  return {
    container,
    moddleExtensions: { baton },
    additionalModules: [{ __init__: [drawIcons, hideWhatIsOutOfView], translate: ["value", t] }, ...modules] as never[],
    bpmnRenderer: {
      defaultFillColor: "var(--node-fill)",
      defaultStrokeColor: "var(--node-line)",
      defaultLabelColor: "var(--mantine-color-text)",
    },
    textRenderer: { defaultStyle: font, externalStyle: font },
  };
}

export const canvasOf = (viewer: BaseViewer) => viewer.get<Canvas>("canvas");
export const selectionOf = (viewer: BaseViewer) => viewer.get<Selection>("selection");
export const elementsOf = (viewer: BaseViewer) => viewer.get<ElementRegistry>("elementRegistry");
export const findElement = (viewer: BaseViewer, id: string) =>
  elementsOf(viewer).get(canvasId(id)) as Element | undefined;

type Warning = { message: string; element?: Model; property?: string; value?: string };

/** An attribute may name something outside the file, such as a type. Returns whether it was one, and is now kept. */
function keepOutsideReference({ message, element, property, value }: Warning): boolean {
  if (!message.startsWith("unresolved reference")) return false;
  const { isAttr, name } = element!.$descriptor.propertiesByName[property!];
  if (!isAttr || ID_ATTRIBUTES.includes(name)) return false; // the designer sets those itself
  element!.$attrs[name] = value;
  return true;
}

/** Shows the diagram, and returns what bpmn-js could not keep of it. */
export async function load(viewer: BaseViewer, xml: string, job: string): Promise<string[]> {
  const prepared = await toCanvas(xml, job);
  await document.fonts.ready; // labels are wrapped by measuring them
  const { warnings } = await viewer.importXML(prepared.xml);
  const messages = (warnings as unknown as Warning[])
    .filter((each) => !keepOutsideReference(each))
    .map(({ message }) => message.split("\n")[0]);
  const lost = [...new Set(messages)].filter((message) => /^(unparsable content|unresolved reference)/.test(message));
  fit(viewer);
  return prepared.hasComments ? [t("XML comments"), ...lost] : lost;
}

const MARGIN = 40;

/** All of the diagram, no larger than life. One too big to read is shown from its left edge. */
export function fit(viewer: BaseViewer, smallest = 0.45) {
  const canvas = canvasOf(viewer);
  canvas.resized();
  const { outer } = canvas.viewbox();
  // The canvas would measure only what is displayed.
  const drawn = canvas.getRootElement().children as Element[];
  const inner = drawn.length ? getBBox(drawn) : { x: 0, y: 0, width: 0, height: 0 };
  if (!outer.width || !outer.height) return;
  const fitting = Math.min(1, outer.width / (inner.width + 2 * MARGIN), outer.height / (inner.height + 2 * MARGIN));
  const scale = Math.max(smallest, fitting);
  const [width, height] = [outer.width / scale, outer.height / scale];
  const justBegun = inner.width < 150;
  const x = inner.x - (justBegun ? MARGIN : Math.max(MARGIN, (width - inner.width) / 2));
  canvas.viewbox({ x, y: inner.y - Math.max(MARGIN, (height - inner.height) / 2), width, height });
}

/** Selects an element and scrolls to it, even inside a collapsed subprocess. */
export function reveal(viewer: BaseViewer, id: string) {
  const element = findElement(viewer, id);
  if (!element?.parent) return;
  canvasOf(viewer).scrollToElement(element, MARGIN);
  selectionOf(viewer).select(element);
}
