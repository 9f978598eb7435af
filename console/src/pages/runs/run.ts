import { useEffect, useState } from "react";
import type { Schemas } from "@/api/client";
import { watch } from "@/api/events";
import type { State } from "@/ui/status";

export type Run = Schemas["RunView"];
export type Visit = Schemas["VisitView"];

export const isLive = (run: Run) => run.status === "pending" || run.status === "running";
export const canChange = (run: Run) => isLive(run) || run.status === "failed";
export const isTroubled = ({ state }: Visit) => state === "failed" || state === "unknown";
export const nameOf = (visit: Visit) => (visit.name || visit.id) + (visit.index == null ? "" : ` [${visit.index}]`);

const URGENCY: State[] = ["unknown", "failed", "running", "held", "waiting", "queued"];

/** Of several visits, the one that most needs a look, else the last. */
export function foremost(visits: Visit[]): Visit | undefined {
  for (const state of URGENCY) {
    const found = visits.findLast((visit) => visit.state === state);
    if (found) return found;
  }
  return visits.at(-1);
}

export function visitsByNode(run: Run): Map<string, Visit[]> {
  const grouped = new Map<string, Visit[]>();
  for (const visit of run.nodes) (grouped.get(visit.id) ?? grouped.set(visit.id, []).get(visit.id)!).push(visit);
  return grouped;
}

export function useLiveRun(id: string) {
  const [state, setState] = useState<{ run?: Run; error?: Error }>({});
  useEffect(
    () =>
      watch("runs/{id}/events", {
        options: () => ({ path: { id } }),
        onEvent: (_, run) => setState({ run: run as Run }),
        onError: (error) => setState(({ run }) => ({ run, error })),
      }),
    [id],
  );
  return state;
}
