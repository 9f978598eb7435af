import { lazy } from "react";
import { t } from "@/i18n";
import type { JobTab } from "@/shell/registry";

export default [
  { id: "conditions", label: t("Conditions"), order: 40, component: lazy(() => import("./Conditions")) },
  { id: "parameters", label: t("Parameters"), order: 45, component: lazy(() => import("./Parameters")) },
  { id: "settings", label: t("Settings"), order: 70, component: lazy(() => import("./Settings")) },
] satisfies JobTab[];
