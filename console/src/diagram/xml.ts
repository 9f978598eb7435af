/** A diagram's XML: its encoding, its document and its ids. */

import { t } from "@/i18n";
import { BATON } from "./moddle";

export const BPMN = "http://www.omg.org/spec/BPMN/20100524/MODEL";
export const BPMNDI = "http://www.omg.org/spec/BPMN/20100524/DI";
export const ID_ATTRIBUTES = [
  "id",
  "sourceRef",
  "targetRef",
  "attachedToRef",
  "default",
  "errorRef",
  "messageRef",
  "processRef",
  "bpmnElement",
];
const ID_HOLDERS = ["incoming", "outgoing", "flowNodeRef", "sourceRef", "targetRef"];
const DECLARED_ENCODING = /^(<\?xml[^>]*encoding\s*=\s*["'])([^"']+)/;

export const all = (root: Document | Element, tag: string) => [...root.getElementsByTagNameNS(BPMN, tag)];
export const serialise = (document: Document) => new XMLSerializer().serializeToString(document.documentElement);

/** A file's text, read in the encoding that it declares. It then declares UTF-8, in which it is sent and saved. */
export function decodeXml(buffer: ArrayBuffer): string {
  const head = String.fromCharCode(...new Uint8Array(buffer.slice(0, 200)));
  const marked = { "\xff\xfe": "utf-16le", "\xfe\xff": "utf-16be" }[head.slice(0, 2)];
  const encoding = marked ?? DECLARED_ENCODING.exec(head)?.[2] ?? "utf-8";
  try {
    const text = new TextDecoder(encoding, { fatal: true }).decode(buffer);
    return text.replace(DECLARED_ENCODING, "$1UTF-8");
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

const escaped = (sign: string) => `&#${sign.charCodeAt(0)};`;

/** bpmn-js writes a carriage return, and a tab in an attribute, as they are. A parser would read neither back. */
export const fromCanvas = (xml: string) =>
  unalias(xml, (id) => id.replace(/[<>&"]/g, escaped))
    .replace(/<[^>]*>/g, (tag) => tag.replace(/\t/g, escaped))
    .replace(/\r/g, escaped);

export function parse(xml: string): Document {
  const document = new DOMParser().parseFromString(xml, "application/xml");
  const fault = document.querySelector("parsererror div, parsererror:not(:has(div))");
  if (fault) throw new Error(t("This is not well-formed XML: {cause}", { cause: fault.textContent ?? "" }));
  const root = document.documentElement;
  if (document.doctype) throw new Error(t("A diagram may not have a DOCTYPE"));
  if (root.namespaceURI !== BPMN || root.localName !== "definitions") throw new Error(t("This is not a BPMN 2.0 file"));
  return document;
}

export function renameIds(document: Document, newIds: Map<string, string>) {
  for (const element of document.querySelectorAll("*")) {
    for (const name of ID_ATTRIBUTES) {
      const id = newIds.get(element.getAttribute(name) ?? "");
      if (id) element.setAttribute(name, id);
    }
    const id = ID_HOLDERS.includes(element.localName) && newIds.get(element.textContent!.trim());
    if (id) element.textContent = id;
  }
}

export const blankDiagram = (job: string) => `<definitions xmlns="${BPMN}" xmlns:baton="${BATON}"
  xmlns:bpmndi="${BPMNDI}" xmlns:dc="http://www.omg.org/spec/DD/20100524/DC" targetNamespace="urn:batonflow:jobs">
  <process id="${job}" isExecutable="true"><startEvent id="${job === "start" ? "begin" : "start"}"/></process>
  <bpmndi:BPMNDiagram><bpmndi:BPMNPlane bpmnElement="${job}">
    <bpmndi:BPMNShape bpmnElement="${job === "start" ? "begin" : "start"}"><dc:Bounds x="62" y="222" width="36" height="36"/></bpmndi:BPMNShape>
  </bpmndi:BPMNPlane></bpmndi:BPMNDiagram>
</definitions>`;
