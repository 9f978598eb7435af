import { Alert, Button, Modal, Stack, Text } from "@mantine/core";
import { api, apiUrl } from "@/api/client";
import { useAction } from "@/api/hooks";
import { t } from "@/i18n";
import { said } from "@/sentences";
import { allows, useSession } from "@/shell/session";
import { Time } from "@/ui/time";

/** Verifying and exporting, which take the whole tenant's log. */
export function AuditProof() {
  const verify = useAction(() => api.get("audit/verify"));
  const check = verify.data;
  if (!allows(useSession(), "auditor")) return null;
  return (
    <>
      <Button variant="default" loading={verify.isPending} onClick={() => verify.mutate()}>
        {t("Verify")}
      </Button>
      <Button variant="default" component="a" href={apiUrl("audit/export")} download>
        {t("Export")}
      </Button>
      {check && (
        <Modal opened title={t("Verify the audit log")} onClose={verify.reset}>
          <Stack gap="xs">
            {check.intact ? (
              <Alert color="teal" p="xs">
                {t("No entry was altered or removed. Entries: {count}", { count: check.entries })}
              </Alert>
            ) : (
              <Alert color="red" p="xs" title={t("The log is not intact")} className="wraps">
                {check.problems.map((problem) => said(problem, "cause")).join("\n")}
              </Alert>
            )}
            {!check.signed && <Text size="sm">{t("The servers have no secret key, so the chain is not signed.")}</Text>}
            <Text size="sm">
              {t("Sealed since")} <Time at={check.sealed_since} />
            </Text>
            <Text size="sm">{t("Keep this checkpoint outside the database, to verify against later:")}</Text>
            <Text size="sm" className="mono wraps">
              {check.checkpoint}
            </Text>
          </Stack>
        </Modal>
      )}
    </>
  );
}
