import { ActionIcon, Badge, Button, Menu } from "@mantine/core";
import { IconDots, IconPlayerPlay } from "@tabler/icons-react";
import { Suspense, useState, type ReactNode } from "react";
import { useParams } from "wouter";
import { api } from "@/api/client";
import { useAction, useGet, useReadOnce } from "@/api/hooks";
import { t } from "@/i18n";
import { StartDialog } from "@/pages/runs/StartDialog";
import { navigate } from "@/shell/location";
import { jobTabs } from "@/shell/registry";
import { JobScope, useCan } from "@/shell/session";
import { Confirm } from "@/ui/controls";
import { HeaderTabs, Page } from "@/ui/Page";
import { Loaded, Loading } from "@/ui/states";
import { UnsavedScope } from "@/ui/unsaved";
import { NewJobDialog } from "./NewJobDialog";

export function JobPage() {
  const { job, tab } = useParams<{ job: string; tab?: string }>();
  const path = { job };
  const definition = useGet("jobs/{job}", { path });
  const published = useGet("jobs/{job}/versions", { path }).data?.items.some(({ current }) => current);
  const enabled = definition.data?.enabled !== false;
  const toggle = useAction(() => api.post(enabled ? "jobs/{job}/disable" : "jobs/{job}/enable", { path }));
  const [canOperate, canAuthor] = [useCan("operator", job), useCan("author", job)];
  const [dialog, setDialog] = useState<"start" | "copy" | "delete">();
  const close = () => setDialog(undefined);
  const active = jobTabs.find(({ id }) => id === tab) ?? jobTabs[0];

  return (
    <Page
      flush
      title={job}
      parent={{ label: t("Jobs"), href: "/jobs" }}
      beside={
        <>
          {!enabled && <Badge color="gray">{t("Disabled")}</Badge>}
          <HeaderTabs base={`/jobs/${job}`} tabs={jobTabs} active={active.id} />
        </>
      }
      actions={
        canOperate &&
        definition.data && (
          <>
            <Button
              variant="default"
              leftSection={<IconPlayerPlay size={14} />}
              disabled={!published || !enabled}
              title={published ? undefined : t("Not published")}
              onClick={() => setDialog("start")}
            >
              {t("Run now")}
            </Button>
            <Menu position="bottom-end" width={160}>
              <Menu.Target>
                <ActionIcon variant="default" size={30} aria-label={t("More")}>
                  <IconDots size={16} />
                </ActionIcon>
              </Menu.Target>
              <Menu.Dropdown>
                <Menu.Item onClick={() => toggle.mutate()}>{enabled ? t("Disable") : t("Enable")}</Menu.Item>
                {canAuthor && <Menu.Item onClick={() => setDialog("copy")}>{t("Copy")}</Menu.Item>}
                {canAuthor && (
                  <Menu.Item color="red" onClick={() => setDialog("delete")}>
                    {t("Delete")}
                  </Menu.Item>
                )}
              </Menu.Dropdown>
            </Menu>
          </>
        )
      }
    >
      <JobScope value={job}>
        <Suspense fallback={<Loading />}>
          {/* A deleted job's runs stay readable. */}
          {active.id === "runs" ? (
            <active.component job={job} />
          ) : (
            <Loaded query={definition}>
              {() => (
                <OwnWork job={job}>
                  <active.component job={job} />
                </OwnWork>
              )}
            </Loaded>
          )}
        </Suspense>
      </JobScope>
      {dialog === "start" && <StartDialog job={job} onClose={close} />}
      {dialog === "copy" && <NewJobDialog copyOf={job} onClose={close} />}
      {dialog === "delete" && (
        <Confirm
          title={t("Delete {job}", { job })}
          text={t("Its settings, triggers and draft are deleted. Its runs stay readable.")}
          submit={t("Delete")}
          act={() => api.delete("jobs/{job}", { path }).then(() => navigate("/jobs"))}
          onClose={close}
        />
      )}
    </Page>
  );
}

/** Keeps out the unsaved work of a deleted job that had this name. It reads once, so that no open form is emptied. */
function OwnWork({ job, children }: { job: string; children: ReactNode }) {
  const versions = useReadOnce(["own work", job], () =>
    api.get("jobs/{job}/versions", { path: { job }, query: { limit: 1 } }),
  );
  return (
    <Loaded query={versions}>
      {({ name_freed_at }) => <UnsavedScope value={name_freed_at}>{children}</UnsavedScope>}
    </Loaded>
  );
}
