import { Badge } from "@mantine/core";
import type { Schemas } from "@/api/client";
import { t } from "@/i18n";

export type Look = { label: string; color: string };
export type State = Schemas["RunSummary"]["status"] | Schemas["VisitView"]["state"] | "rerun" | "by_hand";

/** The name and Mantine colour of each run status and node state, and of the two that say more than the server's own. */
export const STATES: Record<State, Look> = {
  pending: { label: t("Pending"), color: "yellow" },
  queued: { label: t("Queued"), color: "cyan" },
  running: { label: t("Running"), color: "blue" },
  waiting: { label: t("Waiting"), color: "yellow" },
  held: { label: t("Held"), color: "grape" },
  succeeded: { label: t("Succeeded"), color: "teal" },
  failed: { label: t("Failed"), color: "red" },
  unknown: { label: t("Outcome unknown"), color: "orange" },
  terminated: { label: t("Terminated"), color: "gray" },
  skipped: { label: t("Skipped"), color: "gray" },
  rerun: { label: t("Superseded"), color: "gray" },
  by_hand: { label: t("Marked done"), color: "violet" },
  cancelled: { label: t("Cancelled"), color: "gray" },
};

export function DotBadge({ label, ...look }: Look) {
  return (
    <Badge leftSection={<span className="dot" />} {...look}>
      {label}
    </Badge>
  );
}

export const StatusBadge = ({ state }: { state: State }) => <DotBadge {...STATES[state]} data-status={state} />;
