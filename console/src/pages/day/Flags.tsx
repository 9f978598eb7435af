import { Alert, Group } from "@mantine/core";
import { t } from "@/i18n";
import { useCan } from "@/shell/session";
import { MarkDoneButton, type DatedJob } from "./overrides";
import { RedoButton } from "./Redo";

type Flagged = { outdated?: string | null; inputs_changed?: string | null };

/** Why a run's result may no longer be right, and the two ways to settle that. */
export function Flags({ of, succeeded, ...dated }: DatedJob & { of: Flagged; succeeded: boolean }) {
  const canOperate = useCan("operator");
  if (!of.outdated && !of.inputs_changed) return null;
  return (
    <Alert color="orange" p="xs" title={of.outdated ? t("Outdated") : t("Inputs changed")} className="wraps">
      {[of.outdated, of.inputs_changed].filter(Boolean).join("; ")}
      {canOperate && succeeded && (
        <Group gap="xs" mt="xs">
          <RedoButton {...dated} />
          <MarkDoneButton {...dated} accepts />
        </Group>
      )}
    </Alert>
  );
}
