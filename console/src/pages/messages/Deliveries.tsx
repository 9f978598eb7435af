import { Button, Group, Text, TextInput } from "@mantine/core";
import { useState } from "react";
import { Link, useParams } from "wouter";
import { api, type Schemas } from "@/api/client";
import { useAll, useGet } from "@/api/hooks";
import { t } from "@/i18n";
import { Editor } from "@/pages/collection/Editor";
import { said } from "@/sentences";
import { useCan } from "@/shell/session";
import { Confirm } from "@/ui/controls";
import { DataTable, type Column } from "@/ui/DataTable";
import { Page } from "@/ui/Page";
import { Empty, Loaded } from "@/ui/states";
import { DotBadge, type Look } from "@/ui/status";
import { Time } from "@/ui/time";
import { Effects } from "./effects";
import { webhooks } from "./Webhooks";

type Delivery = Schemas["WebhookDelivery"];

const OUTCOMES: Record<Delivery["outcome"], Look> = {
  accepted: { label: t("Accepted"), color: "teal" },
  repeated: { label: t("A repeat"), color: "gray" },
  filtered: { label: t("Filtered out"), color: "gray" },
  refused: { label: t("Refused"), color: "red" },
};
const COLUMNS: Column<Delivery>[] = [
  { label: t("Time"), cell: ({ received_at }) => <Time at={received_at} /> },
  { label: t("Sender"), cell: ({ address }) => address },
  { label: t("Outcome"), cell: ({ outcome }) => <DotBadge {...OUTCOMES[outcome]} /> },
  { label: t("Name and key"), width: "20%", cell: ({ result }) => result && `${result.name} ${result.key}` },
  {
    label: t("What it did"),
    width: "42%",
    cell: (it) =>
      it.result ? <Effects message={it.result} /> : it.cause && <Text size="sm">{said(it, "cause")}</Text>,
  },
];

function Url({ name }: { name: string }) {
  const url = useGet("webhooks/{name}", { path: { name } }).data?.url;
  const [renewing, setRenewing] = useState(false);
  if (!url) return null;
  return (
    <Group gap="xs" align="end">
      <TextInput readOnly label="URL" flex={1} value={url} onFocus={(event) => event.target.select()} />
      <Button variant="default" onClick={() => setRenewing(true)}>
        {t("New URL")}
      </Button>
      {renewing && (
        <Confirm
          title={t("New URL")}
          text={t("The old one stops working at once.")}
          act={() => api.post("webhooks/{name}/url", { path: { name } })}
          onClose={() => setRenewing(false)}
        />
      )}
    </Group>
  );
}

/** One webhook: its URL, and what its latest deliveries did. */
export default function Deliveries() {
  const name = useParams<{ name: string }>().name;
  const deliveries = useAll("webhooks/{name}/deliveries", { path: { name } }, { refetchInterval: 3000 });
  const editing = (more = {}) =>
    `/webhooks/${encodeURIComponent(name)}?${new URLSearchParams({ edit: name, ...more })}`;
  const tryOn = ({ id, sample }: Delivery) =>
    sample && (
      <Button variant="subtle" size="compact-xs" component={Link} href={editing({ sample: id })}>
        {t("Use as a sample")}
      </Button>
    );
  return (
    <Page
      title={name}
      parent={{ label: t("Webhooks"), href: "/webhooks" }}
      actions={
        <Button variant="default" component={Link} href={editing()}>
          {useCan("author") ? t("Edit") : t("Mapping")}
        </Button>
      }
    >
      <Url name={name} />
      <Loaded query={deliveries}>
        {(items) =>
          items.length ? (
            <DataTable rows={items} columns={COLUMNS} keyOf={({ id }) => id} actions={tryOn} />
          ) : (
            <Empty title={t("No deliveries yet")} />
          )
        }
      </Loaded>
      <Editor kind={webhooks} />
    </Page>
  );
}
