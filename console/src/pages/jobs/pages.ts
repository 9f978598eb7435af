import { IconSitemap } from "@tabler/icons-react";
import { t } from "@/i18n";
import type { PageEntry } from "@/shell/registry";
import { JobList } from "./JobList";
import { JobPage } from "./JobPage";

export default [
  { path: "/jobs", component: JobList, nav: { label: t("Jobs"), icon: IconSitemap, order: 20 } },
  { path: "/jobs/:job/:tab?", component: JobPage },
] satisfies PageEntry[];
