import { IconMail, IconWebhook } from "@tabler/icons-react";
import { lazy } from "react";
import { t } from "@/i18n";
import type { PageEntry } from "@/shell/registry";

const Messages = lazy(() => import("./MessagesPage"));

export default [
  { path: "/messages", component: Messages, nav: { label: t("Messages"), icon: IconMail, order: 35 } },
  { path: "/messages/:tab", component: Messages },
  {
    path: "/webhooks",
    role: "viewer",
    component: lazy(() => import("./Webhooks")),
    nav: { label: t("Webhooks"), icon: IconWebhook, order: 150, group: "define" },
  },
  { path: "/webhooks/:name", role: "viewer", component: lazy(() => import("./Deliveries")) },
] satisfies PageEntry[];
