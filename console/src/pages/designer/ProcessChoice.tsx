import { useMemo } from "react";
import { useAction } from "@/api/hooks";
import { listProcesses } from "@/diagram/processes";
import { t } from "@/i18n";
import type { Draft } from "./draft";
import { Choice } from "./fields";

/** For a file with several processes. */
export function ProcessChoice({ job, draft }: { job: string; draft: Draft }) {
  const processes = useMemo(() => {
    try {
      return listProcesses(draft.xml);
    } catch {
      return []; // loading it has already said why
    }
  }, [draft.xml]);
  const choose = useAction(draft.chooseProcess);
  if (processes.length < 2) return null;
  return (
    <Choice
      required
      label={t("Process to run")}
      description={t("The file has several. The chosen one takes the job's name as its id, and the others are kept")}
      options={Object.fromEntries(
        processes.map(({ id, name, size }) => [id, t("{name} ({size} nodes)", { name, size })]),
      )}
      value={processes.some(({ id }) => id === job) ? job : ""}
      onChange={(id) => id !== job && choose.mutate(id)}
    />
  );
}
