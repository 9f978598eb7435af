import { IconBuilding, IconHistory, IconSettings, IconUsers } from "@tabler/icons-react";
import { lazy } from "react";
import { t } from "@/i18n";
import type { PageEntry } from "@/shell/registry";
import { actingIn } from "./acting";

const System = lazy(() => import("./System"));

const pages: PageEntry[] = [
  {
    path: "/users",
    role: "admin",
    component: lazy(() => import("./Users")),
    nav: { label: t("Users"), icon: IconUsers, order: 210, group: "admin" },
  },
  {
    path: "/audit",
    role: "admin",
    component: lazy(() => import("./Audit")),
    nav: { label: t("Audit log"), icon: IconHistory, order: 220, group: "admin" },
  },
  {
    path: "/system/:tab?",
    component: System,
    nav: { label: t("System"), icon: IconSettings, order: 230, group: "admin" },
  },
];

// Every page then says whose data it shows.
if (actingIn) {
  const nav = { label: t("Tenant: {name}", { name: actingIn }), icon: IconBuilding, order: 99 };
  pages.push({ path: "/system/tenants", component: System, nav });
}

export default pages;
