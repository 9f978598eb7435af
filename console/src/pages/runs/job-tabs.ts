import { t } from "@/i18n";
import type { JobTab } from "@/shell/registry";
import { JobRuns } from "./RunList";

export default [{ id: "runs", label: t("Runs"), order: 20, component: JobRuns }] satisfies JobTab[];
