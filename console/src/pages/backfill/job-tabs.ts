import { lazy } from "react";
import { t } from "@/i18n";
import type { JobTab } from "@/shell/registry";

export default [
  { id: "backfill", label: t("Backfill"), order: 50, component: lazy(() => import("./Backfills")) },
] satisfies JobTab[];
