/** Between the XML that the engine accepts and the stricter XML that bpmn-js can load without dropping anything. */

import { t } from "@/i18n";
import { BATON } from "./moddle";

const BPMN = "http://www.omg.org/spec/BPMN/20100524/MODEL";
const BPMNDI = "http://www.omg.org/spec/BPMN/20100524/DI";
const ID_ATTRIBUTES = [
  "id",
  "sourceRef",
  "targetRef",
  "attachedToRef",
  "default",
  "errorRef",
  "processRef",
  "bpmnElement",
];
const ID_HOLDERS = ["incoming", "outgoing", "flowNodeRef", "sourceRef", "targetRef"];

const all = (root: Document | Element, tag: string) => [...root.getElementsByTagNameNS(BPMN, tag)];
const serialise = (document: Document) => new XMLSerializer().serializeToString(document.documentElement);

/** A file's text, in the encoding that it declares. */
export function decodeXml(buffer: ArrayBuffer): string {
  const head = String.fromCharCode(...new Uint8Array(buffer.slice(0, 200)));
  const marked = { "\xff\xfe": "utf-16le", "\xfe\xff": "utf-16be" }[head.slice(0, 2)];
  const encoding = marked ?? /^<\?xml[^>]*encoding\s*=\s*["']([^"']+)/.exec(head)?.[1] ?? "utf-8";
  try {
    return new TextDecoder(encoding, { fatal: true }).decode(buffer);
  } catch {
    throw new Error(t("The file is not in its declared encoding, {encoding}", { encoding }));
  }
}

/** bpmn-js drops an element whose id is Chinese or starts with a digit, so such an id has an alias while loaded. */
export function canvasId(id: string): string {
  if (/^[a-z_][\w.-]*$/i.test(id)) return id;
  return `alias--${[...id].map((character) => character.codePointAt(0)!.toString(16)).join("-")}--`;
}

const unalias = (text: string, write: (id: string) => string) =>
  text.replace(/alias--([0-9a-f]{1,5}(?:-[0-9a-f]{1,5})*)--/g, (_, codes: string) =>
    write(String.fromCodePoint(...codes.split("-").map((code) => parseInt(code, 16)))),
  );

export const realId = (id: string) => unalias(id, String);
export const fromCanvas = (xml: string) =>
  unalias(xml, (id) => id.replace(/[<>&"]/g, (sign) => `&#${sign.charCodeAt(0)};`));

function parse(xml: string): Document {
  const document = new DOMParser().parseFromString(xml, "application/xml");
  const fault = document.querySelector("parsererror div, parsererror:not(:has(div))");
  if (fault) throw new Error(t("This is not well-formed XML: {cause}", { cause: fault.textContent ?? "" }));
  const root = document.documentElement;
  if (document.doctype) throw new Error(t("A diagram may not have a DOCTYPE"));
  if (root.namespaceURI !== BPMN || root.localName !== "definitions") throw new Error(t("This is not a BPMN 2.0 file"));
  return document;
}

export async function toCanvas(xml: string, job: string): Promise<{ xml: string; hasComments: boolean }> {
  const document = parse(xml);
  spellOutShorthands(document);
  aliasIds(document);
  listFlowsOnNodes(document);
  if (!document.getElementsByTagNameNS(BPMNDI, "BPMNShape").length) await layOut(document, job);
  const hasComments = !!document.createTreeWalker(document, NodeFilter.SHOW_COMMENT).nextNode();
  return { xml: serialise(document), hasComments };
}

function create(parent: Element, tag: string): Element {
  return parent.ownerDocument.createElementNS(BPMN, parent.prefix ? `${parent.prefix}:${tag}` : tag);
}

/** bpmn-js forgets a reference to something that is not declared. */
function spellOutShorthands(document: Document) {
  const root = document.documentElement;
  const ids = new Set(all(document, "*").map((element) => element.id));
  function freshId(stem: string) {
    let number = ids.size;
    while (ids.has(`${stem}_${number}`)) number++;
    ids.add(`${stem}_${number}`);
    return `${stem}_${number}`;
  }
  for (const element of [...all(document, "sequenceFlow"), ...all(document, "process")])
    element.id ||= freshId(element.localName);
  const errors = new Set(all(document, "error").map((error) => error.id));
  for (const definition of all(document, "errorEventDefinition")) {
    const code = definition.getAttribute("errorRef");
    if (!code || errors.has(code)) continue;
    const error = create(root, "error");
    error.id = freshId("Error");
    error.setAttribute("errorCode", code);
    definition.setAttribute("errorRef", error.id);
    root.prepend(error);
  }
  for (const reference of all(document, "loopDataInputRef")) {
    const name = reference.textContent!.trim();
    if (ids.has(name)) continue;
    reference.parentElement!.setAttributeNS(BATON, "baton:collection", name);
    reference.remove();
  }
}

function aliasIds(document: Document) {
  const aliases = new Map(
    [...document.querySelectorAll("[id]")]
      .filter(({ id, namespaceURI }) => id && namespaceURI?.startsWith("http://www.omg.org/") && canvasId(id) !== id)
      .map(({ id }) => [id, canvasId(id)]),
  );
  if (!aliases.size) return;
  for (const element of document.querySelectorAll("*")) {
    for (const name of ID_ATTRIBUTES) {
      const alias = aliases.get(element.getAttribute(name) ?? "");
      if (alias) element.setAttribute(name, alias);
    }
    const alias = ID_HOLDERS.includes(element.localName) && aliases.get(element.textContent!.trim());
    if (alias) element.textContent = alias;
  }
}

/** The engine ignores these lists, so they are often missing or stale. The layout depends on them. */
function listFlowsOnNodes(document: Document) {
  const nodes = new Map(all(document, "*").map((element) => [element.id, element]));
  for (const entry of [...all(document, "incoming"), ...all(document, "outgoing")]) entry.remove();
  for (const flow of all(document, "sequenceFlow")) {
    for (const [tag, end] of [
      ["incoming", "targetRef"],
      ["outgoing", "sourceRef"],
    ]) {
      const node = flow.getAttribute(end) && nodes.get(flow.getAttribute(end)!);
      if (node) node.appendChild(create(node, tag)).textContent = flow.id;
    }
  }
}

/** Only the positions are taken from the layout, so the rest of the file is untouched. */
async function layOut(document: Document, job: string) {
  const copy = document.cloneNode(true) as Document;
  const processes = all(copy, "process");
  const drawn = processes.find(({ id }) => id === canvasId(job)) ?? processes.find((each) => each.children.length);
  if (!drawn?.children.length) return;
  for (const other of [...processes, ...all(copy, "collaboration")]) if (other !== drawn) other.remove();
  const diagrams = (of: Document) => [...of.getElementsByTagNameNS(BPMNDI, "BPMNDiagram")];
  for (const empty of [...diagrams(document), ...diagrams(copy)]) empty.remove();
  const { layoutProcess } = await import("bpmn-auto-layout");
  document.documentElement.append(...diagrams(parse(await layoutProcess(serialise(copy)))));
}

export const blankDiagram = (job: string) => `<definitions xmlns="${BPMN}" xmlns:baton="${BATON}"
  xmlns:bpmndi="${BPMNDI}" xmlns:dc="http://www.omg.org/spec/DD/20100524/DC" targetNamespace="urn:batonflow:jobs">
  <process id="${job}" isExecutable="true"><startEvent id="${job === "start" ? "begin" : "start"}"/></process>
  <bpmndi:BPMNDiagram><bpmndi:BPMNPlane bpmnElement="${job}">
    <bpmndi:BPMNShape bpmnElement="${job === "start" ? "begin" : "start"}"><dc:Bounds x="62" y="222" width="36" height="36"/></bpmndi:BPMNShape>
  </bpmndi:BPMNPlane></bpmndi:BPMNDiagram>
</definitions>`;
