import { Redirect, useParams } from "wouter";
import { t } from "@/i18n";
import { useSession } from "@/shell/session";
import { HeaderTabs } from "@/ui/Page";
import { Password } from "./Password";
import { Servers } from "./Servers";
import { Tenants } from "./Tenants";
import { Tokens } from "./Tokens";

/** The pages that depend on more than the user's role. */
export default function System() {
  const { tab } = useParams<{ tab?: string }>();
  const { role, tenant, manages_tenants, has_password } = useSession();
  const tabs = [
    {
      id: "servers",
      label: t("Servers"),
      Content: Servers,
      allowed: manages_tenants || (tenant === "default" && role !== "none"),
    },
    { id: "tenants", label: t("Tenants"), Content: Tenants, allowed: manages_tenants },
    { id: "tokens", label: t("API tokens"), Content: Tokens, allowed: true },
    { id: "password", label: t("My password"), Content: Password, allowed: has_password },
  ].filter(({ allowed }) => allowed);
  const active = tabs.find(({ id }) => id === tab);
  if (!active) return <Redirect to={`/system/${tabs[0].id}`} replace />;
  return <active.Content tabs={<HeaderTabs base="/system" tabs={tabs} active={active.id} />} />;
}
