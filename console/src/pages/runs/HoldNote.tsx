import { Alert } from "@mantine/core";
import { useGet } from "@/api/hooks";
import { t } from "@/i18n";
import { Time } from "@/ui/time";
import type { Run } from "./run";

export const HeldBy = ({ user, reason, at }: { user: string; reason: string; at: string }) => (
  <>
    {t("Held by {user}", { user })} · <Time at={at} />
    <div>{reason}</div>
  </>
);

/** The hold was placed on this run, or ahead of time on its date, or on the run that this one repeats. */
export function HoldNote({ run, node }: { run: Run; node: string }) {
  const own = run.actions.findLast((each) => each.action === "hold" && each.node === node);
  const holds = useGet("jobs/{job}/holds", { path: { job: run.job } }, { enabled: !own }).data;
  const hold = own ?? holds?.details?.find((each) => each.business_date === run.business_date && each.node === node);
  if (!hold && !run.rerun_of) return null;
  return (
    <Alert color="grape" p="xs" className="wraps">
      {hold ? <HeldBy {...hold} /> : t("The hold comes from the run that this one repeats.")}
    </Alert>
  );
}
