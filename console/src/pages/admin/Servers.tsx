import { Alert, Badge, Button, Group, Progress, Text, Title } from "@mantine/core";
import { useState, type ReactNode } from "react";
import { api, type Schemas } from "@/api/client";
import { useGet } from "@/api/hooks";
import { t } from "@/i18n";
import { useSession } from "@/shell/session";
import { Confirm } from "@/ui/controls";
import { DataTable, type Column } from "@/ui/DataTable";
import { Page } from "@/ui/Page";
import { Loaded } from "@/ui/states";
import { Time } from "@/ui/time";

const ROLES: Record<string, string> = { api: "API", engine: t("Engine"), executor: t("Executor") };

const SLOTS: Column<{ busy: number; slots: number }> = {
  label: t("Busy slots"),
  cell: ({ busy, slots }) =>
    slots > 0 && (
      <Group gap="xs" wrap="nowrap">
        <Progress w={56} size="sm" aria-label={t("Busy slots")} value={(100 * busy) / slots} />
        {`${busy} / ${slots}`}
      </Group>
    ),
};
const EXECUTORS: Column<{ executors?: number }> = {
  label: t("Executors"),
  cell: ({ executors }) => executors || <Badge color="red">{t("No executor")}</Badge>,
};
const QUEUED: Column<{ queued: number }> = { label: t("Queued tasks"), cell: ({ queued }) => queued };

const SERVERS: Column<Schemas["ServerView"]>[] = [
  {
    label: t("Server"),
    width: "22%",
    cell: (server) => (
      <>
        {server.host}
        <Text c="dimmed" className="mono" fz={12} miw="24ch">
          {[server.id, server.url].filter(Boolean).join("\n")}
        </Text>
      </>
    ),
  },
  {
    label: t("Roles"),
    width: "14%",
    cell: (server) =>
      server.roles.map((role) => (
        <Badge key={role} color="gray" mr={4}>
          {ROLES[role] ?? role}
        </Badge>
      )),
  },
  {
    label: t("Pools"),
    width: "18%",
    cell: (server) =>
      server.pools.length > 0 && (
        <>
          {server.pools.join(", ")}
          <Text c="dimmed" fz={12}>
            {server.languages.join(", ")}
          </Text>
        </>
      ),
  },
  SLOTS,
  { label: t("Partitions"), cell: (server) => server.partitions.length },
  { label: t("Runs in memory"), cell: (server) => server.runs },
  { label: t("Up since"), cell: (server) => <Time at={server.started_at} /> },
  { label: "", cell: (server) => <Drain server={server} /> },
];
const POOLS: Column<Schemas["PoolView"]>[] = [
  { label: t("Pool"), width: "22%", cell: (pool) => pool.name },
  EXECUTORS,
  SLOTS,
  QUEUED,
];
const QUEUES: Column<Schemas["QueueView"]>[] = [
  { label: t("Pool"), width: "22%", cell: (queue) => queue.pool },
  { label: t("Script language"), cell: (queue) => queue.needs },
  { label: t("Host"), cell: (queue) => queue.host },
  EXECUTORS,
  QUEUED,
];

function Drain({ server }: { server: Schemas["ServerView"] }) {
  const { manages_tenants } = useSession();
  const [asking, setAsking] = useState(false);
  if (server.draining) return <Badge color="yellow">{t("Draining")}</Badge>;
  if (!manages_tenants) return null;
  return (
    <>
      <Button size="compact-xs" variant="default" onClick={() => setAsking(true)}>
        {t("Drain")}
      </Button>
      {asking && (
        <Confirm
          title={t("Drain {name}", { name: server.id })}
          text={t("The server takes no new tasks, finishes those it has, and exits.")}
          submit={t("Drain")}
          act={() => api.post("cluster/servers/{server}/drain", { path: { server: server.id } })}
          onClose={() => setAsking(false)}
        />
      )}
    </>
  );
}

export function Servers({ tabs }: { tabs: ReactNode }) {
  const cluster = useGet("cluster", {}, { refetchInterval: 3000 });
  return (
    <Page title={t("System")} beside={tabs}>
      <Loaded query={cluster}>
        {({
          embedded,
          timezone,
          partitions,
          unowned_partitions: unowned,
          silent_engines: silent,
          servers,
          pools,
          queues,
        }) => (
          <>
            <Text size="sm" c="dimmed">
              {[
                embedded ? t("Embedded server") : t("Cluster"),
                t("{count} partitions", { count: partitions }),
                timezone,
              ].join(" · ")}
            </Text>
            {unowned.length > 0 && (
              <Alert color="red" p="xs">
                {t("Partitions with no engine: {count}. Their runs wait until one takes them.", {
                  count: unowned.length,
                })}
              </Alert>
            )}
            {silent.length > 0 && (
              <Alert color="yellow" p="xs">
                {t("These engines did not answer, so their tasks are not counted: {names}", {
                  names: silent.join(", "),
                })}
              </Alert>
            )}
            <DataTable rows={servers} columns={SERVERS} keyOf={({ id }) => id} />
            <Title order={2} fz={14} mt="sm">
              {t("Pools")}
            </Title>
            <DataTable rows={pools} columns={POOLS} keyOf={({ name }) => name} />
            <Title order={2} fz={14} mt="sm">
              {t("Queues")}
            </Title>
            {queues.length ? (
              <DataTable rows={queues} columns={QUEUES} keyOf={({ pool, needs, host }) => `${pool} ${needs} ${host}`} />
            ) : (
              <Text size="sm" c="dimmed">
                {t("No task is waiting for an executor.")}
              </Text>
            )}
          </>
        )}
      </Loaded>
    </Page>
  );
}
