import { Anchor, Badge, Button, Select, Text } from "@mantine/core";
import { IconBell } from "@tabler/icons-react";
import { Link } from "wouter";
import type { Schemas } from "@/api/client";
import { t } from "@/i18n";
import { said } from "@/sentences";
import { gist } from "@/pages/runs/ErrorText";
import { useQueryParam } from "@/shell/location";
import { DataTable, type Column } from "@/ui/DataTable";
import { JobFilter } from "@/ui/inputs";
import { Page } from "@/ui/Page";
import { Paged } from "@/ui/Paged";
import { Empty } from "@/ui/states";
import { Time } from "@/ui/time";
import { alertHref, KIND_OPTIONS, KindBadge } from "./alerts";

type Alert = Schemas["AlertView"];

const DELIVERY = {
  sent: { label: t("Sent"), color: "teal" },
  unsent: { label: t("Not sent yet"), color: "yellow" },
  failing: { label: t("Failing"), color: "red" },
};

function deliveriesOf({ channels, deliveries = [] }: Alert) {
  if (!deliveries.length) return channels && t("No channel carries it");
  return deliveries.map(({ channel, state, ...delivery }) => (
    <div key={channel}>
      {channel} <Badge color={DELIVERY[state].color}>{DELIVERY[state].label}</Badge>
      <Text size="sm" c="dimmed" lineClamp={2} title={said(delivery, "error")}>
        {said(delivery, "error")}
      </Text>
    </div>
  ));
}

const COLUMNS: Column<Alert>[] = [
  { label: t("Time"), cell: (alert) => <Time at={alert.raised_at} /> },
  { label: t("Type"), cell: (alert) => <KindBadge kind={alert.kind} /> },
  {
    label: t("Job"),
    width: "14%",
    cell: (alert) => (
      <Anchor component={Link} href={alertHref(alert)} fw={500}>
        {alert.job || t("Open")}
      </Anchor>
    ),
  },
  {
    label: t("What happened"),
    width: "42%",
    cell: (alert) => (
      <Text size="sm" lineClamp={8} title={said(alert, "text")}>
        {gist(said(alert, "text"))}
      </Text>
    ),
  },
  { label: t("Sent to"), width: "22%", cell: deliveriesOf },
];

export default function AlertList() {
  const [job] = useQueryParam("job");
  const [kind, setKind] = useQueryParam("kind");
  const empty =
    job || kind ? (
      <Empty title={t("Nothing matches")} />
    ) : (
      <Empty
        icon={IconBell}
        title={t("No alerts")}
        hint={t("Failures, missed deadlines and missed fires appear here.")}
      />
    );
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
          <JobFilter />
          <Button variant="default" component={Link} href="/channels">
            {t("Channels")}
          </Button>
        </>
      }
    >
      <Paged path="alerts" query={{ job, kind: kind as Alert["kind"] }} refetchInterval={5000} empty={empty}>
        {(alerts) => <DataTable rows={alerts} columns={COLUMNS} keyOf={({ id }) => id} />}
      </Paged>
    </Page>
  );
}
