import { Alert, Button, Group, Modal, Stack } from "@mantine/core";
import type { UseMutationResult } from "@tanstack/react-query";
import { useState, type ReactNode } from "react";
import { useAction } from "@/api/hooks";
import { t } from "@/i18n";
import { said } from "@/sentences";
import { useRights, type Role } from "@/shell/session";
import { Loading } from "@/ui/states";

type Result = { ok: boolean; message: string };
type Props = {
  name: string;
  role: Role;
  /** The role in any one project will do. */
  inProjects?: boolean;
  attempt: () => Promise<Result>;
  children?: ReactNode;
};

/** Tries at once, and shows the outcome in a dialog. `children` are options for another try. */
export function TestButton({ name, role, inProjects, attempt, children }: Props) {
  const [open, setOpen] = useState(false);
  const test = useAction(attempt, { inline: true });
  const { somewhere, everywhere } = useRights();
  if (!(inProjects ? somewhere : everywhere)(role)) return null;
  const title = t("Test {name}", { name });
  function run(event: { preventDefault: () => void }) {
    event.preventDefault();
    setOpen(true);
    if (!test.isPending) test.mutate();
  }
  return (
    <>
      <Button variant="subtle" size="compact-xs" aria-label={title} onClick={run}>
        {t("Test")}
      </Button>
      {open && (
        <Modal opened title={title} onClose={() => setOpen(false)}>
          <Stack component="form" gap="sm" onSubmit={run}>
            <Outcome test={test} />
            {children}
            <Group justify="end">
              <Button type="submit" variant="default">
                {t("Try again")}
              </Button>
            </Group>
          </Stack>
        </Modal>
      )}
    </>
  );
}

export function Outcome({ test }: { test: UseMutationResult<Result, Error, void> }) {
  if (test.isIdle) return null;
  if (test.isPending) return <Loading />;
  const ok = test.data?.ok;
  return (
    <Alert
      color={ok ? "teal" : "red"}
      p="xs"
      flex="none"
      className="wraps"
      title={ok ? t("It works") : t("That did not work")}
    >
      {test.error?.message ?? (test.data && said(test.data, "message"))}
    </Alert>
  );
}
