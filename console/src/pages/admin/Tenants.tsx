import { Badge, Button } from "@mantine/core";
import type { ReactNode } from "react";
import type { Schemas } from "@/api/client";
import { useGet } from "@/api/hooks";
import { t } from "@/i18n";
import { Collection } from "@/pages/collection/Collection";
import { StructForm } from "@/pages/collection/fields";
import { omit, type FormProps, type Kind } from "@/pages/collection/kind";
import { switchTenant, useSession } from "@/shell/session";
import { ENABLED_COLUMN } from "./Enabled";

type Item = Schemas["TenantView"];
type Tenant = Schemas["TenantRequest"];

function Form(props: FormProps<Item, Tenant>) {
  const suggestions = useGet("cluster").data?.pools.map(({ name }) => name);
  const hidden = props.item?.name === "default";
  return (
    <StructForm
      {...props}
      struct="TenantRequest"
      only={["display_name", "pools", "enabled", "four_eyes", "four_eyes_on_nodes"]}
      hints={{
        pools: {
          suggestions,
          hidden,
          description: t("Where it may run scripts and use local files. Press Enter after each"),
        },
        four_eyes: {
          label: t("Four eyes"),
          description: t("Changes to definitions and users wait for a second person"),
        },
        four_eyes_on_nodes: {
          label: t("Four eyes on nodes"),
          description: t("Skipping and completing a node by hand wait too"),
        },
        enabled: { hidden, description: t("Disabling shuts out its users and stops new runs. Nothing is deleted") },
      }}
    />
  );
}

function Switch({ name }: { name: string }) {
  if (useSession().tenant === name) return <Badge>{t("You are here")}</Badge>;
  return (
    <Button
      variant="subtle"
      size="compact-xs"
      aria-label={t("Switch to {name}", { name })}
      onClick={() => switchTenant(name === "default" ? null : name)}
    >
      {t("Switch")}
    </Button>
  );
}

const tenants: Kind<Item, Tenant> = {
  path: "tenants",
  title: t("System"),
  newLabel: t("New tenant"),
  role: "admin",
  columns: [
    { label: t("Display name"), width: "25%", cell: (tenant) => tenant.display_name },
    {
      label: t("Pools"),
      width: "30%",
      cell: (tenant) => (tenant.name === "default" ? t("All") : tenant.pools.join(", ")),
    },
    { label: t("Four eyes"), cell: (tenant) => tenant.four_eyes && <Badge>{t("On")}</Badge> },
    ENABLED_COLUMN,
  ],
  blank: { enabled: true },
  Form,
  withoutSecrets: (tenant) => tenant,
  fromItem: (tenant) => omit(tenant, "name"),
  toBody: (tenant) => ({ display_name: "", pools: [], four_eyes: false, four_eyes_on_nodes: false, ...tenant }),
  rowActions: ({ name }) => <Switch name={name} />,
};

export function Tenants({ tabs }: { tabs: ReactNode }) {
  return <Collection kind={tenants} beside={tabs} />;
}
