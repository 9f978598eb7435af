import { lazy } from "react";
import { t } from "@/i18n";
import type { JobTab } from "@/shell/registry";

export default [
  { id: "triggers", label: t("Triggers"), order: 30, component: lazy(() => import("./Triggers")) },
] satisfies JobTab[];
