import { Anchor, Badge, Button, Group, Table, Text, TextInput } from "@mantine/core";
import { IconPlayerPlay, IconPlus, IconSearch, IconSitemap } from "@tabler/icons-react";
import { useState } from "react";
import { Link } from "wouter";
import type { Schemas } from "@/api/client";
import { useAll } from "@/api/hooks";
import { t } from "@/i18n";
import { StartDialog } from "@/pages/runs/StartDialog";
import { useQueryParam } from "@/shell/location";
import { useCan } from "@/shell/session";
import { IconButton } from "@/ui/controls";
import { Page } from "@/ui/Page";
import { Empty, Loaded } from "@/ui/states";
import { NewJobDialog } from "./dialogs";

const PAGE = 200;

export function JobList() {
  const jobs = useAll("jobs");
  const [text, setText] = useQueryParam("text");
  const [creating, setCreating] = useState(false);
  const canAuthor = useCan("author");
  const matches = (job: Schemas["JobItem"]) =>
    [job.name, job.display_name, job.description, job.project]
      .join("\n")
      .toLowerCase()
      .includes(text.trim().toLowerCase());
  return (
    <Page
      title={t("Jobs")}
      actions={
        <>
          <TextInput
            w={240}
            aria-label={t("Search")}
            placeholder={t("Search")}
            leftSection={<IconSearch size={14} />}
            value={text}
            onChange={(event) => setText(event.target.value)}
          />
          {canAuthor && (
            <Button leftSection={<IconPlus size={15} />} onClick={() => setCreating(true)}>
              {t("New job")}
            </Button>
          )}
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

function JobTable({ jobs }: { jobs: Schemas["JobItem"][] }) {
  const [shown, setShown] = useState(PAGE);
  const [starting, setStarting] = useState<string>();
  const canOperate = useCan("operator");
  if (!jobs.length) return <Empty title={t("Nothing matches")} />;
  return (
    <>
      <Table style={{ whiteSpace: "nowrap" }}>
        <Table.Thead>
          <Table.Tr>
            <Table.Th>{t("Job")}</Table.Th>
            <Table.Th w="50%">{t("Description")}</Table.Th>
            <Table.Th>{t("Project")}</Table.Th>
            <Table.Th>{t("Triggers")}</Table.Th>
            <Table.Th>{t("Version")}</Table.Th>
            <Table.Th w={90} />
          </Table.Tr>
        </Table.Thead>
        <Table.Tbody>
          {jobs.slice(0, shown).map((job) => {
            const about = [job.display_name !== job.name && job.display_name, job.description]
              .filter(Boolean)
              .join(" · ");
            return (
              <Table.Tr key={job.name}>
                <Table.Td>
                  <Anchor component={Link} href={`/jobs/${job.name}`} fw={500}>
                    {job.name}
                  </Anchor>
                  {!job.enabled && (
                    <Badge color="gray" ml="xs">
                      {t("Disabled")}
                    </Badge>
                  )}
                </Table.Td>
                <Table.Td maw={0}>
                  <Text size="sm" c="dimmed" truncate title={about}>
                    {about}
                  </Text>
                </Table.Td>
                <Table.Td>{job.project}</Table.Td>
                <Table.Td>{job.trigger_count || "–"}</Table.Td>
                <Table.Td>
                  {job.version ? `v${job.version}` : <Badge color="yellow">{t("Not published")}</Badge>}
                </Table.Td>
                <Table.Td py={0}>
                  <Group gap="xs" wrap="nowrap">
                    <Anchor component={Link} href={`/jobs/${job.name}/runs`} c="dimmed">
                      {t("Runs")}
                    </Anchor>
                    {canOperate && job.version && job.enabled && (
                      <IconButton
                        label={t("Run {job}", { job: job.name })}
                        icon={IconPlayerPlay}
                        onClick={() => setStarting(job.name)}
                      />
                    )}
                  </Group>
                </Table.Td>
              </Table.Tr>
            );
          })}
        </Table.Tbody>
      </Table>
      {jobs.length > shown && (
        <Button variant="default" mx="auto" onClick={() => setShown(shown + PAGE)}>
          {t("Show more")}
        </Button>
      )}
      {starting && <StartDialog job={starting} onClose={() => setStarting(undefined)} />}
    </>
  );
}
