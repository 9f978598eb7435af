import { Button } from "@mantine/core";
import { IconSitemap } from "@tabler/icons-react";
import type { Connection, Element } from "bpmn-js/lib/model/Types";
import Viewer from "bpmn-js/lib/NavigatedViewer";
import Outline from "bpmn-js/lib/features/outline";
import { useEffect, useEffectEvent, useRef, useState } from "react";
import { canvasOptions, elementsOf, findElement, load, nameUnnamed, reveal, selectionOf } from "@/diagram/canvas";
import { Marks, type Mark } from "@/diagram/marks";
import type { Model } from "@/diagram/moddle";
import { Stage } from "@/diagram/Stage";
import { realId } from "@/diagram/xml";
import { t } from "@/i18n";
import { Empty, ErrorNote } from "@/ui/states";
import { STATES, type State } from "@/ui/status";
import { foremost, progressOf, stateOf, visitsByNode, type Run } from "./run";

export type Picked = { id: string; name: string; type: string; firesUnvisited?: boolean };
type Props = { run: Run; xml: string; selected?: string; onSelect: (node: Picked | undefined) => void };

// So that colour is not the only sign of a state.
const SIGNS: Partial<Record<State, string>> = {
  failed: "✕",
  unknown: "?",
  held: "‖",
  waiting: "…",
  skipped: "»",
  by_hand: "✎",
};

/** Drawing holds up the page for about a second for each thousand flows. */
const MOST_FLOWS_UNASKED = 3000;

export function RunDiagram(props: Props) {
  const [wanted, setWanted] = useState(() => props.xml.split("sourceRef=").length <= MOST_FLOWS_UNASKED);
  if (wanted) return <Drawing {...props} />;
  return (
    <Empty
      icon={IconSitemap}
      title={t("This diagram is very large")}
      hint={t("Drawing it may take a while. The timeline lists every node that has started.")}
    >
      <Button variant="default" onClick={() => setWanted(true)}>
        {t("Draw it")}
      </Button>
    </Empty>
  );
}

function Drawing({ run, xml, selected, onSelect }: Props) {
  const host = useRef<HTMLDivElement>(null);
  const [shown, setShown] = useState<{ viewer: Viewer; marks: Marks }>();
  const [error, setError] = useState<Error>();
  const clicked = useEffectEvent(({ element }: { element: Element }) => {
    const model = element.businessObject;
    if (!model.$instanceOf("bpmn:FlowNode")) return onSelect(undefined);
    onSelect({ id: realId(model.id), name: model.name, type: model.$type, firesUnvisited: firesUnvisited(model) });
  });

  useEffect(() => {
    const viewer = new Viewer(canvasOptions(host.current!, Outline, { __init__: [nameUnnamed] }));
    viewer.on("element.click", (event: { element: Element }) => clicked(event));
    load(viewer, xml, run.job).then(() => setShown({ viewer, marks: new Marks(viewer) }), setError);
    return () => viewer.destroy();
  }, [xml, run.job]);

  useEffect(() => shown?.marks.update(marksOf(run, shown.viewer)), [shown, run]);

  useEffect(() => {
    if (!shown) return;
    if (selected) reveal(shown.viewer, selected);
    else selectionOf(shown.viewer).select(null);
  }, [shown, selected]);

  return (
    <>
      <ErrorNote error={error} />
      <Stage host={host} viewer={shown?.viewer} />
    </>
  );
}

/** A timer that runs while the token is elsewhere: at an activity, in a scope or at an event-based gateway. */
function firesUnvisited(model: Model): boolean {
  if (model.eventDefinitions?.[0]?.$type !== "bpmn:TimerEventDefinition") return false;
  return (
    model.$type !== "bpmn:IntermediateCatchEvent" || model.incoming?.[0]?.sourceRef?.$type === "bpmn:EventBasedGateway"
  );
}

function marksOf(run: Run, viewer: Viewer): Map<string, Mark> {
  const marks = new Map<string, Mark>();
  const visits = visitsByNode(run);
  const mark = (state: State, badge = SIGNS[state]) => ({
    tone: STATES[state].color,
    badge,
    title: STATES[state].label,
  });
  for (const id of run.holds) marks.set(id, mark("held"));
  for (const [id, own] of visits) {
    const [done, all] = progressOf(run, own);
    const counted = all > 1 && !findElement(viewer, id)?.type.endsWith("Gateway");
    marks.set(id, mark(stateOf(foremost(own)!), counted ? `${done}/${all}` : undefined));
  }

  // A run records nodes, not flows, so a flow is coloured only where no other reading is possible.
  const visitsAt = (node: Connection["source"]) => visits.get(realId(node!.id)) ?? [];
  const left = (node: Connection["source"]) =>
    visitsAt(node).some(({ state }) => state === "succeeded" || state === "skipped");
  for (const flow of elementsOf(viewer).filter(({ type }) => type === "bpmn:SequenceFlow") as Connection[]) {
    const { id, source, target } = flow;
    if (!left(source) || !visitsAt(target).length) continue;
    const onlyWayIn = target!.incoming.every((other) => other === flow || !left(other.source));
    const onlyWayOut = source!.outgoing.every((other) => other === flow || !visitsAt(other.target).length);
    if (onlyWayIn || onlyWayOut || source!.type === "bpmn:ParallelGateway") marks.set(realId(id), { tone: "teal" });
  }
  return marks;
}
