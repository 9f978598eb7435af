/** Which of a file's processes a job runs, and bringing that one into view. */

import { all, BPMNDI, canvasId, parse, renameIds, serialise } from "./xml";

const drawings = (root: Document | Element, tag: string) => [...root.getElementsByTagNameNS(BPMNDI, tag)];
const drawnId = (drawing: Element) => (drawing.getAttribute("bpmnElement") ?? "").split(":").pop()!;
const nodesIn = (process: Element) => [...process.children].filter(({ localName }) => NODE.test(localName));
const NODE = /^(task|callActivity|subProcess|transaction)$|(Task|Event|Gateway|SubProcess)$/;
/** An empty process only stands behind a pool. */
const processesIn = (document: Document) =>
  all(document, "process").filter((each) => nodesIn(each).length || all(each, "sequenceFlow").length);

/** The processes that a job could run. Of several, it runs the one whose id is its name. */
export const listProcesses = (xml: string) => {
  const document = parse(xml);
  const poolOf = (id: string) => all(document, "participant").find((each) => each.getAttribute("processRef") === id);
  return processesIn(document).map((process) => ({
    id: process.id,
    name: process.getAttribute("name") || poolOf(process.id)?.getAttribute("name") || process.id,
    size: nodesIn(process).length,
  }));
};

/** Gives one process the job's name as its id. Whatever had that id gets another. */
export function withProcessChosen(xml: string, id: string, job: string): string {
  const document = parse(xml);
  const ids = new Set([...document.querySelectorAll("[id]")].map((element) => element.id));
  let spare = job;
  while (ids.has(spare)) spare += "_";
  renameIds(
    document,
    new Map([
      [job, spare],
      [id, job],
    ]),
  );
  return serialise(document);
}

/** bpmn-js shows a file's first drawing, and of the processes in that only those that have a pool. */
export async function drawFirst(document: Document, job: string) {
  const processes = processesIn(document);
  const own = processes.find(({ id }) => id === canvasId(job)) ?? (processes.length === 1 ? processes[0] : undefined);
  const process = own ?? (drawings(document, "BPMNShape").length ? undefined : processes[0]);
  if (!process) return;
  const inside = new Set(all(process, "*").map(({ id }) => id));
  const drawn = [...drawings(document, "BPMNShape"), ...drawings(document, "BPMNEdge")].filter(
    (each) => drawnId(each) && inside.has(drawnId(each)),
  );
  const nodes = new Set(nodesIn(process).map(({ id }) => id));
  const plane = drawn.find((each) => nodes.has(drawnId(each)))?.parentElement;
  const [first] = drawings(document, "BPMNDiagram");
  const putFirst = (...diagrams: Element[]) =>
    first ? first.before(...diagrams.filter((each) => each !== first)) : document.documentElement.append(...diagrams);
  if (!plane) {
    const empty = drawings(document, "BPMNDiagram").filter((each) => !drawings(each, "BPMNShape").length);
    putFirst(...(await layOut(document, process.id)));
    return empty.forEach((each) => each.remove());
  }
  const hasPool = all(document, "participant").some((each) => each.getAttribute("processRef") === process.id);
  if (hasPool || [process.id, ""].includes(drawnId(plane)) || processes.length === 1)
    return putFirst(plane.parentElement!);
  const diagram = document.createElementNS(BPMNDI, "bpmndi:BPMNDiagram");
  const ownPlane = diagram.appendChild(document.createElementNS(BPMNDI, "bpmndi:BPMNPlane"));
  ownPlane.setAttribute("bpmnElement", process.id);
  ownPlane.append(...drawn.filter((each) => each.parentElement === plane));
  putFirst(diagram);
}

/** Only the positions are taken from the layout, so the rest of the file is untouched. */
async function layOut(document: Document, process: string): Promise<Element[]> {
  const copy = document.cloneNode(true) as Document;
  const others = all(copy, "process").filter(({ id }) => id !== process);
  for (const other of [...others, ...all(copy, "collaboration"), ...drawings(copy, "BPMNDiagram")]) other.remove();
  const { layoutProcess } = await import("bpmn-auto-layout");
  return drawings(parse(await layoutProcess(serialise(copy))), "BPMNDiagram");
}
