import { IconHistory, IconSettings, IconUsers } from "@tabler/icons-react";
import { lazy } from "react";
import { t } from "@/i18n";
import type { PageEntry } from "@/shell/registry";

const pages: PageEntry[] = [
  {
    path: "/users",
    role: "admin",
    component: lazy(() => import("./Users")),
    nav: { label: t("Users"), icon: IconUsers, order: 210, group: "admin" },
  },
  {
    path: "/audit",
    role: "auditor",
    inProjects: true,
    component: lazy(() => import("./Audit")),
    nav: { label: t("Audit log"), icon: IconHistory, order: 220, group: "admin" },
  },
  {
    path: "/system/:tab?",
    component: lazy(() => import("./System")),
    nav: { label: t("System"), icon: IconSettings, order: 230, group: "admin" },
  },
];

export default pages;
