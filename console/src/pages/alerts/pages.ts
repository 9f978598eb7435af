import { IconBell } from "@tabler/icons-react";
import { lazy } from "react";
import { t } from "@/i18n";
import type { PageEntry } from "@/shell/registry";

export default [
  {
    path: "/alerts",
    component: lazy(() => import("./AlertList")),
    nav: { label: t("Alerts"), icon: IconBell, order: 36 },
  },
] satisfies PageEntry[];
