import { IconCalendarDue, IconTelescope } from "@tabler/icons-react";
import { lazy } from "react";
import { t } from "@/i18n";
import type { PageEntry } from "@/shell/registry";
import { Today } from "./Today";

export default [
  { path: "/today", component: Today, nav: { label: t("Today"), icon: IconCalendarDue, order: 10 } },
  {
    path: "/forecast",
    component: lazy(() => import("./Forecast")),
    nav: { label: t("Forecast"), icon: IconTelescope, order: 34 },
  },
] satisfies PageEntry[];
