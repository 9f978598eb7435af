import { IconActivity } from "@tabler/icons-react";
import { lazy } from "react";
import { t } from "@/i18n";
import type { PageEntry } from "@/shell/registry";
import { RunsPage } from "./RunList";

export default [
  { path: "/runs", component: RunsPage, nav: { label: t("Runs"), icon: IconActivity, order: 30 } },
  { path: "/runs/:id", component: lazy(() => import("./RunPage")) },
] satisfies PageEntry[];
