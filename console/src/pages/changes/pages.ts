import { IconEyeCheck } from "@tabler/icons-react";
import { lazy } from "react";
import { t } from "@/i18n";
import type { PageEntry } from "@/shell/registry";

const pages: PageEntry[] = [
  {
    path: "/changes",
    component: lazy(() => import("./Changes")),
    nav: { label: t("Changes"), icon: IconEyeCheck, order: 215, group: "admin" },
  },
  { path: "/changes/:id", component: lazy(() => import("./Change")) },
];

export default pages;
