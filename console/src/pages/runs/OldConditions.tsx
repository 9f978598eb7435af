import { Alert, Button, Group } from "@mantine/core";
import { api } from "@/api/client";
import { useAction } from "@/api/hooks";
import { t } from "@/i18n";
import { useCan } from "@/shell/session";
import { RunLink } from "./RunTable";

/** Offers a waiting run the conditions that its job has now. */
export function OldConditions({ id, onUpdated }: { id: string; onUpdated?: () => void }) {
  const canOperate = useCan("operator");
  const update = useAction(() => api.post("runs/{id}/conditions/update", { path: { id }, body: {} }), {
    done: t("The run now has the job's conditions"),
    onSuccess: onUpdated,
  });
  return (
    <Alert color="orange" p="xs">
      <Group gap="xs">
        <span>
          <RunLink id={id} /> ·{" "}
          {t("This run still has the conditions that it began with. The job's have changed since.")}
        </span>
        {canOperate && (
          <Button loading={update.isPending} onClick={() => update.mutate()}>
            {t("Update the run")}
          </Button>
        )}
      </Group>
    </Alert>
  );
}
