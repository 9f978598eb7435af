import {
  IconBellRinging,
  IconCode,
  IconFolders,
  IconGauge,
  IconPlugConnected,
  IconVariable,
  type Icon,
} from "@tabler/icons-react";
import { lazy, type ComponentType } from "react";
import { t } from "@/i18n";
import type { PageEntry } from "@/shell/registry";

function page(
  path: string,
  label: string,
  icon: Icon,
  order: number,
  load: () => Promise<{ default: ComponentType }>,
): PageEntry {
  return { path, component: lazy(load), nav: { label, icon, order, group: "define" } };
}

export default [
  page("/projects", t("Projects"), IconFolders, 110, () => import("./Projects")),
  page("/connections", t("Connections"), IconPlugConnected, 120, () => import("./Connections")),
  page("/resources", t("Resources"), IconGauge, 125, () => import("./Resources")),
  page("/parameters", t("Parameters"), IconVariable, 130, () => import("./Parameters")),
  page("/snippets", t("Snippets"), IconCode, 140, () => import("./Snippets")),
  page("/channels", t("Alert channels"), IconBellRinging, 160, () => import("./Channels")),
];
