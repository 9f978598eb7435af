/** bpmn-js's modeller, offering only what the engine runs. */

import "bpmn-js/dist/assets/bpmn-font/css/bpmn.css";
import Modeler from "bpmn-js/lib/Modeler";
import type LabelEditingProvider from "bpmn-js/lib/features/label-editing/LabelEditingProvider";
import type { Element } from "bpmn-js/lib/model/Types";
import { getLabel } from "bpmn-js/lib/util/LabelUtil";
import type ContextPad from "diagram-js/lib/features/context-pad/ContextPad";
import type PopupMenu from "diagram-js/lib/features/popup-menu/PopupMenu";
import type Canvas from "diagram-js/lib/core/Canvas";
import type EventBus from "diagram-js/lib/core/EventBus";
import { canvasOptions } from "@/diagram/canvas";
import { copyOtherMarkup, keepUndrawnShapes } from "./keeping";

const REPLACEMENTS = new Set(
  `none-start none-end none-intermediate-throw none-intermediate-throwing timer-intermediate-catch error-end terminate-end
  timer-boundary error-boundary non-interrupting-timer-boundary exclusive-gateway parallel-gateway inclusive-gateway
  task user-task service-task receive-task manual-task script-task call-activity subprocess collapsed-subprocess
  expanded-subprocess sequence-flow default-flow send-task event-based-gateway event-subprocess message-start
  message-intermediate-catch message-intermediate-throw message-end message-boundary non-interrupting-message-boundary
  link-intermediate-catch link-intermediate-throw`
    .split(/\s+/)
    .map((name) => `replace-with-${name}`),
);
const IN_EVENT_SUBPROCESS = new Set(
  ["message-start", "timer-start", "error-start", "non-interrupting-message-start", "non-interrupting-timer-start"].map(
    (name) => `replace-with-${name}`,
  ),
);
const PAD_ENTRIES = new Set([
  "append.end-event",
  "append.gateway",
  "append.receive-task",
  "append.message-intermediate-event",
  "append.timer-intermediate-event",
  "append.text-annotation",
  "replace",
  "delete",
  "connect",
]);
const AFTER_THE_OTHERS = 100;

const keeping = (allowed: Set<string>) => () => (entries: object) =>
  Object.fromEntries(Object.entries(entries).filter(([name]) => allowed.has(name)));

function narrowMenus(popupMenu: PopupMenu, contextPad: ContextPad) {
  popupMenu.registerProvider("bpmn-replace", AFTER_THE_OTHERS, {
    getPopupMenuEntries: ({ type, parent }: Element) =>
      keeping(
        type === "bpmn:StartEvent" && parent?.businessObject.triggeredByEvent ? IN_EVENT_SUBPROCESS : REPLACEMENTS,
      )(),
    getPopupMenuHeaderEntries: keeping(new Set()),
  } as never);
  contextPad.registerProvider(AFTER_THE_OTHERS, { getContextPadEntries: keeping(PAD_ENTRIES) });
}
narrowMenus.$inject = ["popupMenu", "contextPad"];

/** A new element's label opens for typing, and bpmn-js would record closing it unchanged as a step to undo. */
function ignoreUnchangedLabels(labels: LabelEditingProvider) {
  const update = labels.update.bind(labels);
  labels.update = (element, text, ...rest) => {
    const mayBeResized = element.type === "bpmn:TextAnnotation";
    if (mayBeResized || text.trim() !== (getLabel(element) ?? "").trim()) update(element, text, ...rest);
  };
}
ignoreUnchangedLabels.$inject = ["labelEditingProvider"];

/** So that typing replaces the name that a new node is given. */
function selectLabels(eventBus: EventBus, canvas: Canvas) {
  eventBus.on("directEditing.activate", () => {
    getSelection()?.selectAllChildren(canvas.getContainer().querySelector(".djs-direct-editing-content")!);
  });
}
selectLabels.$inject = ["eventBus", "canvas"];

function forbidEditing(eventBus: EventBus) {
  const gestures = [
    "shape.move.start",
    "resize.start",
    "bendpoint.move.start",
    "connectionSegment.move.start",
    "element.dblclick",
    "keyboard.keydown",
  ];
  eventBus.on([...gestures, "contextPad.open.allowed"], 10_000, () => false);
}
forbidEditing.$inject = ["eventBus"];

export function createModeler(container: HTMLElement, readOnly: boolean): Modeler {
  const ours = {
    __init__: [
      keepUndrawnShapes,
      ...(readOnly ? [forbidEditing] : [narrowMenus, ignoreUnchangedLabels, selectLabels, copyOtherMarkup]),
    ],
    palette: ["value", null],
    paletteProvider: ["value", null],
  };
  const noPad = { contextPadProvider: ["value", null], alignElementsContextPadProvider: ["value", null] };
  // Every node from the palette is dragged in over the left edge, which must not scroll the diagram away.
  const autoScroll = { scrollThresholdIn: [0, 20, 20, 20] };
  return new Modeler({ ...canvasOptions(container, ours, readOnly ? noPad : {}), autoScroll });
}
