import { Badge } from "@mantine/core";
import type { Schemas } from "@/api/client";
import { t } from "@/i18n";
import { labelOf } from "@/ui/schema";

const STATES = {
  waiting: { label: t("Waits for approval"), color: "orange" },
  approved: { label: t("Approved"), color: "teal" },
  rejected: { label: t("Rejected"), color: "red" },
  outdated: { label: t("Outdated"), color: "gray" },
};

export const ChangeState = ({ state }: { state: Schemas["ChangeItem"]["state"] }) => (
  <Badge color={STATES[state].color}>{STATES[state].label}</Badge>
);

export function headingOf(action: string, stored: string, name: string) {
  const values = { kind: labelOf(stored === "flow" ? "diagram" : stored), name };
  if (action === "create") return t("{kind} {name}: new", values);
  return action === "delete" ? t("{kind} {name}: to delete", values) : t("{kind} {name}: to change", values);
}

/** A line of the server's summary, such as "update job settle". */
export function summaryInWords(line: string) {
  const [action, kind, ...name] = line.split(" ");
  return headingOf(action, kind, name.join(" "));
}
