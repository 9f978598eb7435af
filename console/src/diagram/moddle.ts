/** Our namespace, as bpmn-js reads and writes it. */

import type { ModdleElement } from "bpmn-js/lib/model/Types";

export type Model = ModdleElement;
export const BATON = "urn:batonflow:bpmn";

const attributes = (...names: string[]) => names.map((name) => ({ name, isAttr: true, type: "String" }));
const namedText = (name: string) => ({
  name,
  superClass: ["Element"],
  properties: [...attributes("name"), { name: "value", isBody: true, type: "String" }],
});

export const baton = {
  name: "Batonflow",
  prefix: "baton",
  uri: BATON,
  xml: { tagAlias: "lowerCase" },
  types: [
    namedText("Input"),
    namedText("Output"),
    { name: "Approval", extends: ["bpmn:UserTask"], properties: attributes("approvers") },
    { name: "Typed", extends: ["bpmn:ServiceTask"], properties: attributes("type") },
    { name: "Keyed", extends: ["bpmn:Message"], properties: attributes("key") },
    {
      name: "Work",
      extends: ["bpmn:ServiceTask", "bpmn:ScriptTask"],
      // baton:resources cannot be declared beside BPMN's own `resources`, so it is kept in $attrs.
      properties: attributes("retries", "retryDelay", "retryBackoff", "timeout", "idempotent", "onUnknown", "pool"),
    },
    {
      name: "Loop",
      extends: ["bpmn:MultiInstanceLoopCharacteristics"],
      properties: attributes("collection", "item", "width", "collectInto", "collect"),
    },
  ],
};
