import { Anchor, Badge } from "@mantine/core";
import { IconPlayerPlay, IconSitemap } from "@tabler/icons-react";
import { useState } from "react";
import { Link } from "wouter";
import type { Schemas } from "@/api/client";
import { useAll } from "@/api/hooks";
import { t } from "@/i18n";
import { StartDialog } from "@/pages/runs/StartDialog";
import { useQueryParam } from "@/shell/location";
import { useRights } from "@/shell/session";
import { IconButton, NewButton } from "@/ui/controls";
import { DataTable, noteColumn, type Column } from "@/ui/DataTable";
import { SearchInput } from "@/ui/inputs";
import { Page } from "@/ui/Page";
import { Empty, Loaded } from "@/ui/states";
import { NewJobDialog } from "./NewJobDialog";

type Job = Schemas["JobItem"];

const COLUMNS: Column<Job>[] = [
  {
    label: t("Job"),
    cell: (job) => (
      <>
        <Anchor component={Link} href={`/jobs/${job.name}`} fw={500}>
          {job.name}
        </Anchor>
        {!job.enabled && (
          <Badge color="gray" ml="xs">
            {t("Disabled")}
          </Badge>
        )}
      </>
    ),
  },
  noteColumn(t("Description"), "50%", (job) =>
    [job.display_name !== job.name && job.display_name, job.description].filter(Boolean).join(" · "),
  ),
  { label: t("Project"), cell: (job) => job.project },
  { label: t("Triggers"), cell: (job) => job.trigger_count || null },
  {
    label: t("Version"),
    cell: (job) => (job.version ? `v${job.version}` : <Badge color="yellow">{t("Not published")}</Badge>),
  },
];

export function JobList() {
  const jobs = useAll("jobs");
  const [text, setText] = useQueryParam("text");
  const [creating, setCreating] = useState(false);
  const canAuthor = useRights().somewhere("author");
  const matches = (job: Job) =>
    [job.name, job.display_name, job.description, job.project]
      .join("\n")
      .toLowerCase()
      .includes(text.trim().toLowerCase());
  return (
    <Page
      title={t("Jobs")}
      actions={
        <>
          <SearchInput value={text} onChange={setText} />
          {canAuthor && <NewButton onClick={() => setCreating(true)}>{t("New job")}</NewButton>}
        </>
      }
    >
      <Loaded query={jobs}>
        {(items) =>
          items.length ? (
            <JobTable jobs={items.filter(matches)} />
          ) : (
            <Empty
              icon={IconSitemap}
              title={t("No jobs yet")}
              hint={t("A job is a flow of HTTP calls, SQL, scripts, file transfers and mail, drawn as a diagram.")}
            />
          )
        }
      </Loaded>
      {creating && <NewJobDialog onClose={() => setCreating(false)} />}
    </Page>
  );
}

function JobTable({ jobs }: { jobs: Job[] }) {
  const [starting, setStarting] = useState<string>();
  const { onJob } = useRights();
  if (!jobs.length) return <Empty title={t("Nothing matches")} />;
  const actions = ({ name, version, enabled }: Job) => (
    <>
      <Anchor component={Link} href={`/jobs/${name}/runs`} c="dimmed" mr={6}>
        {t("Runs")}
      </Anchor>
      {onJob("operator", name) && (
        <IconButton
          label={t("Run {job}", { job: name })}
          icon={IconPlayerPlay}
          disabled={!version || !enabled}
          onClick={() => setStarting(name)}
        />
      )}
    </>
  );
  return (
    <>
      <DataTable rows={jobs} columns={COLUMNS} keyOf={({ name }) => name} actions={actions} />
      {starting && <StartDialog job={starting} onClose={() => setStarting(undefined)} />}
    </>
  );
}
