import { useIsMutating } from "@tanstack/react-query";
import { useEffect, useState } from "react";
import type { Schemas } from "@/api/client";
import { watch } from "@/api/events";
import { t } from "@/i18n";
import { labelOf } from "@/ui/schema";
import type { State } from "@/ui/status";

export type Run = Schemas["RunView"];
export type Visit = Schemas["VisitView"];

export const isLive = (run: Run) => run.status === "pending" || run.status === "running";
export const canChange = (run: Run) => isLive(run) || (run.status === "failed" && !run.rerun_as);
export const isTroubled = ({ state }: Visit) => state === "failed" || state === "unknown";
export const nameOf = (visit: Visit) => (visit.name || visit.id) + (visit.index == null ? "" : ` [${visit.index}]`);

const DOES_WORK = /serviceTask|scriptTask|callActivity|subProcess/;

/** A person's word that the work was done must not look like the work's own success. */
export const stateOf = (visit: Visit): State =>
  visit.state === "succeeded" && visit.completed_by && DOES_WORK.test(visit.type) ? "by_hand" : visit.state;

export const ACTIONS = {
  approve: t("Approve"),
  reject: t("Reject"),
  retry: t("Retry"),
  release: t("Release"),
  fire: t("Fire now"),
  complete: t("Mark done"),
  skip: t("Skip"),
  hold: t("Hold"),
};
export type Action = keyof typeof ACTIONS;

/** For any action on a run or a node. */
export const actionLabel = (action: string) => ACTIONS[action as Action] ?? labelOf(action);

const URGENCY: State[] = ["unknown", "failed", "running", "held", "waiting", "queued", "by_hand"];

/** Of several visits, the one that most needs a look, else the last. */
export function foremost(visits: Visit[]): Visit | undefined {
  for (const state of URGENCY) {
    const found = visits.findLast((visit) => stateOf(visit) === state);
    if (found) return found;
  }
  return visits.at(-1);
}

export function visitsByNode(run: Run): Map<string, Visit[]> {
  const grouped = new Map<string, Visit[]>();
  for (const visit of run.nodes) (grouped.get(visit.id) ?? grouped.set(visit.id, []).get(visit.id)!).push(visit);
  return grouped;
}

/** How many of a node's visits have succeeded, and how many it has. `own` are those that the run lists. */
export function progressOf(run: Run, own: Visit[]): [number, number] {
  const counts = run.visit_counts?.[own[0].id];
  if (counts) return [counts.succeeded ?? 0, Object.values(counts).reduce((sum, count) => sum + count, 0)];
  return [own.filter(({ state }) => state === "succeeded").length, own.length];
}

export function useLiveRun(id: string) {
  const [state, setState] = useState<{ run?: Run; error?: Error }>({});
  // The stream of a run that has ended tells no news, so it is opened afresh when someone settles the run's flag.
  const isSettling = useIsMutating() > 0 && !!(state.run?.outdated || state.run?.inputs_changed);
  useEffect(
    () =>
      watch("runs/{id}/events", {
        options: () => ({ path: { id } }),
        onEvent: (_, run) => setState({ run: run as Run }),
        onError: (error) => setState(({ run }) => ({ run, error })),
      }),
    [id, isSettling],
  );
  return state;
}
