import { Anchor, Badge, Button, Modal, Stack, Text } from "@mantine/core";
import { IconGauge } from "@tabler/icons-react";
import { useState } from "react";
import { Link } from "wouter";
import type { Schemas } from "@/api/client";
import { useGet } from "@/api/hooks";
import { t } from "@/i18n";
import { Collection } from "@/pages/collection/Collection";
import { StructForm } from "@/pages/collection/fields";
import type { FormProps, Kind } from "@/pages/collection/kind";
import { DataTable, type Column } from "@/ui/DataTable";
import { ErrorNote, Loading } from "@/ui/states";
import { Time } from "@/ui/time";

type Item = Schemas["ResourceItem"];
type Resource = Schemas["Resource"];

const CLAIM_COLUMNS: Column<Schemas["ResourceClaimView"]>[] = [
  {
    label: t("Task"),
    width: "50%",
    cell: ({ job, node, run }) => (
      <Anchor component={Link} href={`/runs/${run}`} inherit>
        {job} · {node}
      </Anchor>
    ),
  },
  {
    label: t("State"),
    cell: ({ held }) => <Badge color={held ? "blue" : "gray"}>{held ? t("Holds it") : t("Waits for it")}</Badge>,
  },
  { label: t("Priority"), cell: ({ priority }) => priority },
  { label: t("Since"), cell: ({ since }) => <Time at={since} /> },
];

function Claims({ name }: { name: string }) {
  const { data, error } = useGet("resources/{name}/claims", { path: { name } }, { refetchInterval: 2000 });
  if (!data) return error ? <ErrorNote error={error} /> : <Loading />;
  const { held, capacity, waiting, claims } = data;
  return (
    <Stack gap="xs">
      <Text size="sm">{t("{held} of {capacity} held, {waiting} waiting", { held, capacity, waiting })}</Text>
      {claims.length > 0 && <DataTable rows={claims} columns={CLAIM_COLUMNS} keyOf={(_, index) => index} />}
    </Stack>
  );
}

function ClaimsButton({ name }: Item) {
  const [open, setOpen] = useState(false);
  const title = t("Who uses {name}", { name });
  return (
    <>
      <Button variant="subtle" size="compact-xs" aria-label={title} onClick={() => setOpen(true)}>
        {t("Who uses it")}
      </Button>
      {open && (
        <Modal opened size="lg" title={title} onClose={() => setOpen(false)}>
          <Claims name={name} />
        </Modal>
      )}
    </>
  );
}

const Form = (props: FormProps<Item, Resource>) => (
  <StructForm {...props} struct="Resource" only={["capacity", "description"]} />
);

const resources: Kind<Item, Resource> = {
  path: "resources",
  title: t("Resources"),
  newLabel: t("New resource"),
  empty: {
    icon: IconGauge,
    title: t("No resources yet"),
    hint: t("A resource limits how many tasks run at once, across all jobs and servers."),
  },
  role: "author",
  columns: [
    { label: t("Capacity"), cell: (item) => item.capacity },
    { label: t("In use"), cell: (item) => item.held },
    { label: t("Waiting"), cell: (item) => item.waiting },
    { label: t("Description"), width: "40%", cell: (item) => item.description },
  ],
  blank: { capacity: 1 },
  Form,
  withoutSecrets: (value) => value,
  removable: () => true,
  rowActions: (item) => <ClaimsButton {...item} />,
};

export default function Resources() {
  return <Collection kind={resources} />;
}
