import { Anchor, Button, Select, Table, Text } from "@mantine/core";
import { IconBell } from "@tabler/icons-react";
import { useState } from "react";
import { Link } from "wouter";
import type { Schemas } from "@/api/client";
import { useAll, useGet } from "@/api/hooks";
import { t } from "@/i18n";
import { useQueryParam } from "@/shell/location";
import { Page } from "@/ui/Page";
import { Pager } from "@/ui/Pager";
import { Empty, Loaded } from "@/ui/states";
import { Time } from "@/ui/time";
import { alertHref, KIND_OPTIONS, KindBadge } from "./alerts";

function PagedAlerts({ job, kind }: { job: string; kind: string }) {
  const [cursors, setCursors] = useState<string[]>([]);
  const alerts = useGet(
    "alerts",
    { query: { job, kind: kind as Schemas["Alert"]["kind"], cursor: cursors.at(-1) } },
    { refetchInterval: 5000 },
  );
  return (
    <Loaded query={alerts}>
      {({ items, next }) =>
        !items.length ? (
          job || kind ? (
            <Empty title={t("Nothing matches")} />
          ) : (
            <Empty
              icon={IconBell}
              title={t("No alerts")}
              hint={t("Failures, missed deadlines and missed fires appear here.")}
            />
          )
        ) : (
          <>
            <Table layout="fixed">
              <Table.Thead>
                <Table.Tr>
                  <Table.Th w={170}>{t("Time")}</Table.Th>
                  <Table.Th w={175}>{t("Type")}</Table.Th>
                  <Table.Th w="18%">{t("Job")}</Table.Th>
                  <Table.Th>{t("What happened")}</Table.Th>
                </Table.Tr>
              </Table.Thead>
              <Table.Tbody className="wraps">
                {items.map((alert) => (
                  <Table.Tr key={alert.id} style={{ verticalAlign: "top" }}>
                    <Table.Td>
                      <Time at={alert.raised_at} />
                    </Table.Td>
                    <Table.Td>
                      <KindBadge kind={alert.kind} />
                    </Table.Td>
                    <Table.Td>
                      <Anchor component={Link} href={alertHref(alert)} fw={500}>
                        {alert.job}
                      </Anchor>
                    </Table.Td>
                    <Table.Td>
                      <Text size="sm" lineClamp={4} title={alert.text}>
                        {alert.text}
                      </Text>
                    </Table.Td>
                  </Table.Tr>
                ))}
              </Table.Tbody>
            </Table>
            <Pager cursors={cursors} next={next} onChange={setCursors} />
          </>
        )
      }
    </Loaded>
  );
}

export default function AlertList() {
  const [job, setJob] = useQueryParam("job");
  const [kind, setKind] = useQueryParam("kind");
  const jobs = useAll("jobs").data ?? [];
  return (
    <Page
      title={t("Alerts")}
      actions={
        <>
          <Select
            aria-label={t("Type")}
            placeholder={t("Any type")}
            clearable
            data={KIND_OPTIONS}
            value={kind || null}
            onChange={setKind}
          />
          <Select
            aria-label={t("Job")}
            placeholder={t("Any job")}
            searchable
            clearable
            limit={100}
            data={jobs.map(({ name }) => name)}
            value={job || null}
            onChange={setJob}
          />
          <Button variant="default" component={Link} href="/channels">
            {t("Channels")}
          </Button>
        </>
      }
    >
      <PagedAlerts key={`${job}/${kind}`} job={job} kind={kind} />
    </Page>
  );
}
