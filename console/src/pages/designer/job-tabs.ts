import { lazy } from "react";
import { t } from "@/i18n";
import type { JobTab } from "@/shell/registry";

export default [
  { id: "design", label: t("Design"), order: 10, component: lazy(() => import("./Designer")) },
] satisfies JobTab[];
