import { IconCalendar } from "@tabler/icons-react";
import { lazy } from "react";
import { t } from "@/i18n";
import type { PageEntry } from "@/shell/registry";

export default [
  {
    path: "/calendars",
    component: lazy(() => import("./CalendarList")),
    nav: { label: t("Calendars"), icon: IconCalendar, order: 150, group: "define" },
  },
  { path: "/calendars/:name", component: lazy(() => import("./CalendarPage")) },
] satisfies PageEntry[];
