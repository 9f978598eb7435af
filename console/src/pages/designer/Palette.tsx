import type Modeler from "bpmn-js/lib/Modeler";
import type ElementFactory from "bpmn-js/lib/features/modeling/ElementFactory";
import type Modeling from "bpmn-js/lib/features/modeling/Modeling";
import type BpmnRules from "bpmn-js/lib/features/rules/BpmnRules";
import type { Parent, Shape } from "bpmn-js/lib/model/Types";
import type AutoPlace from "diagram-js/lib/features/auto-place/AutoPlace";
import type Create from "diagram-js/lib/features/create/Create";
import type Rules from "diagram-js/lib/features/rules/Rules";
import { Fragment, useRef, type ReactNode } from "react";
import type { Schemas } from "@/api/client";
import { canvasOf, selectionOf } from "@/diagram/canvas";
import { lookOf } from "@/diagram/icons";
import { t } from "@/i18n";

type Item = { label: string; icon: ReactNode; shape: object; attributes?: Record<string, string>; hint?: string };

function task(key: string, type: string, attributes?: Item["attributes"], hint?: string): Item {
  const { icon: Picture, color, label } = lookOf(key);
  const icon = <Picture size={17} stroke={1.8} color={`var(--mantine-color-${color}-text)`} />;
  return { label, icon, hint, shape: { type: `bpmn:${type}` }, attributes: { name: label, ...attributes } };
}

function standard(label: string, icon: string, type: string, event?: string, hint?: string): Item {
  const shape = {
    type: `bpmn:${type}`,
    eventDefinitionType: event && `bpmn:${event}EventDefinition`,
    isExpanded: type === "SubProcess" || undefined,
  };
  return { label, hint, shape, icon: <i className={`bpmn-icon-${icon}`} aria-hidden /> };
}

const EVENT_SUBPROCESS = standard(
  t("Event subprocess"),
  "event-subprocess-expanded",
  "SubProcess",
  undefined,
  t("Starts on a message, a timer or an error, wherever the flow is"),
);
const MESSAGE_TASKS = [
  standard(t("Await a message"), "receive-task", "ReceiveTask"),
  standard(t("Send a message"), "send-task", "SendTask"),
].map((item) => ({ ...item, attributes: { name: item.label } }));
const FLOW = [
  standard(
    t("Branch"),
    "gateway-xor",
    "ExclusiveGateway",
    undefined,
    t("Takes the first flow whose condition is true"),
  ),
  standard(
    t("Fork or join"),
    "gateway-parallel",
    "ParallelGateway",
    undefined,
    t("Takes every flow, and waits for every flow"),
  ),
  standard(
    t("Inclusive branch"),
    "gateway-or",
    "InclusiveGateway",
    undefined,
    t("Takes every flow whose condition is true"),
  ),
  standard(
    t("First event"),
    "gateway-eventbased",
    "EventBasedGateway",
    undefined,
    t("Takes the flow whose message or timer comes first"),
  ),
  standard(t("Subprocess"), "subprocess-expanded", "SubProcess"),
  EVENT_SUBPROCESS,
];
const EVENTS = [
  standard(t("Start"), "start-event-none", "StartEvent"),
  standard(t("End"), "end-event-none", "EndEvent"),
  standard(
    t("Timer"),
    "intermediate-event-catch-timer",
    "IntermediateCatchEvent",
    "Timer",
    t("Waits. On a task's border, it limits that task"),
  ),
  standard(
    t("Message"),
    "intermediate-event-catch-message",
    "IntermediateCatchEvent",
    "Message",
    t("Waits. On a task's border, it listens while that task runs"),
  ),
  standard(
    t("Catch an error"),
    "intermediate-event-catch-error",
    "BoundaryEvent",
    "Error",
    t("Drop it on a task's border"),
  ),
  standard(t("End with an error"), "end-event-error", "EndEvent", "Error"),
  standard(t("End everything"), "end-event-terminate", "EndEvent", "Terminate"),
  standard(t("Send and end"), "end-event-message", "EndEvent", "Message"),
  standard(t("Start of a link"), "intermediate-event-throw-link", "IntermediateThrowEvent", "Link"),
  standard(t("End of a link"), "intermediate-event-catch-link", "IntermediateCatchEvent", "Link"),
];
const MOST_USED = ["http", "sql", "script", "ftp", "mail"];

export function Palette({ modeler, types }: { modeler?: Modeler; types: Schemas["NodeType"][] }) {
  // By label, as the items are made again whenever the diagram changes, which the press itself may cause.
  const pressed = useRef<string>(null);
  const rank = (type: string) => (MOST_USED.includes(type) ? MOST_USED.indexOf(type) : MOST_USED.length);
  const tasks = types
    .toSorted((a, b) => rank(a.type) - rank(b.type))
    .map(({ type, description }) =>
      type === "script"
        ? task(type, "ScriptTask", { scriptFormat: "bash" }, t(description))
        : task(type, "ServiceTask", { "baton:type": type }, t(description)),
    );
  const groups: [string, Item[]][] = [
    [t("Tasks"), [...tasks, task("call", "CallActivity"), task("wait", "UserTask"), ...MESSAGE_TASKS]],
    [t("Flow"), FLOW],
    [t("Events"), EVENTS],
  ];
  return (
    <div className="palette" role="group" aria-label={t("Palette")}>
      {groups.map(([heading, items]) => (
        <Fragment key={heading}>
          <div className="nav-group">{heading}</div>
          {items.map((item) => (
            <button
              key={item.label}
              className="nav-link"
              title={item.hint}
              disabled={!modeler}
              onClick={(event) => add(modeler!, item, event.nativeEvent)}
              onMouseDown={() => (pressed.current = item.label)}
              onMouseLeave={(event) => {
                if (event.buttons === 1 && pressed.current === item.label) pickUp(modeler!, item, event.nativeEvent);
                pressed.current = null;
              }}
            >
              {item.icon}
              <span>{item.label}</span>
            </button>
          ))}
        </Fragment>
      ))}
    </div>
  );
}

function shapeOf(modeler: Modeler, item: Item): Shape {
  const shape = modeler.get<ElementFactory>("elementFactory").createShape({ ...item.shape });
  for (const [name, value] of Object.entries(item.attributes ?? {})) shape.businessObject.set(name, value);
  return shape;
}

/** An event subprocess comes with its start event, as it cannot do without one. */
function shapesOf(modeler: Modeler, item: Item): Shape[] {
  const shape = shapeOf(modeler, item);
  if (item !== EVENT_SUBPROCESS) return [shape];
  Object.assign(shape, { x: 0, y: 0 }).businessObject.triggeredByEvent = true;
  const start = { type: "bpmn:StartEvent", eventDefinitionType: "bpmn:MessageEventDefinition", x: 40, y: 82 };
  return [shape, modeler.get<ElementFactory>("elementFactory").createShape({ ...start, parent: shape })];
}

function pickUp(modeler: Modeler, item: Item, event: MouseEvent) {
  const shapes = shapesOf(modeler, item);
  modeler
    .get<Create>("create")
    .start(event, shapes, shapes.length > 1 ? { hints: { autoSelect: shapes.slice(1) } } : {});
}

/** After the selected node, or on its border. With nothing suitable selected, a mouse places it and a key centres it. */
function add(modeler: Modeler, item: Item, event: MouseEvent) {
  const [shapes, canvas] = [shapesOf(modeler, item), canvasOf(modeler)];
  const [shape] = shapes;
  const modeling = modeler.get<Modeling>("modeling");
  const [source] = selectionOf(modeler).get() as Shape[];
  const guards = shape.type === "bpmn:BoundaryEvent";
  const rules = modeler.get<Rules>("rules");
  const follows =
    source?.businessObject.$instanceOf("bpmn:FlowNode") &&
    !source.labelTarget &&
    modeler
      .get<BpmnRules>("bpmnRules")
      .canConnectSequenceFlow(source, { ...shape, businessObject: shape.businessObject, parent: source.parent });
  const root = canvas.getRootElement() as Parent;
  const { x, y, width, height } = canvas.viewbox();
  const position = { x: Math.round(x + width / 2), y: Math.round(y + height / 2) };
  if (guards && source?.businessObject.$instanceOf("bpmn:Activity")) {
    modeling.createShape(shape, { x: source.x + source.width - 20, y: source.y + source.height }, source, {
      attach: true,
    });
  } else if (follows) {
    modeler.get<AutoPlace>("autoPlace").append(source, shape, {});
  } else if (event.detail > 0) {
    return pickUp(modeler, item, event);
  } else if (rules.allowed("shape.create", { shape, target: root, position })) {
    modeling.createElements(shapes, position, root);
  } else return;
  selectionOf(modeler).select(shape);
}
