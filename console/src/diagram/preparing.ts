/** From the XML that the engine accepts to the stricter XML that bpmn-js can load without dropping anything. */

import { BATON } from "./moddle";
import { drawFirst } from "./processes";
import { all, BPMN, canvasId, parse, renameIds, serialise } from "./xml";

export async function toCanvas(xml: string, job: string): Promise<{ xml: string; hasComments: boolean }> {
  const document = parse(xml);
  spellOutShorthands(document);
  aliasIds(document);
  keepBlankInputs(document);
  listFlowsOnNodes(document);
  await drawFirst(document, job);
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
  for (const holder of document.querySelectorAll("[messageRef]")) {
    const id = holder.getAttribute("messageRef")!.trim().split(":").pop()!;
    if (ids.has(id)) holder.setAttribute("messageRef", id);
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
  if (aliases.size) renameIds(document, aliases);
}

/** bpmn-js drops a text that is all white space, such as a tab for a delimiter, unless it is CDATA. */
function keepBlankInputs(document: Document) {
  for (const input of document.getElementsByTagNameNS(BATON, "input")) {
    const text = input.textContent!;
    if (/^[ \t\n]+$/.test(text)) input.replaceChildren(document.createCDATASection(text));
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
