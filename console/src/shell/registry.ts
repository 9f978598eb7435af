/** Pages and job tabs join the console by being there: see docs/console.md. */

import type { Icon } from "@tabler/icons-react";
import type { ComponentType } from "react";
import type { Role } from "./session";

export interface PageEntry {
  /** A wouter pattern, such as /runs/:id. The page reads its parts with useParams(). */
  path: string;
  component: ComponentType;
  /** The least role that sees it. */
  role?: Role;
  /** The role in any one project will do. */
  inProjects?: boolean;
  /** The lowest order is the home page. */
  nav?: { label: string; icon: Icon; order: number; group?: "work" | "define" | "admin" };
}

export interface JobTab {
  /** The tab is at /jobs/JOB/ID. */
  id: string;
  label: string;
  order: number;
  component: ComponentType<{ job: string }>;
}

const found = <T>(modules: Record<string, T[]>) => Object.values(modules).flat();

export const pages = found(import.meta.glob<PageEntry[]>("../pages/**/pages.ts", { eager: true, import: "default" }));
export const jobTabs = found(
  import.meta.glob<JobTab[]>("../pages/**/job-tabs.ts", { eager: true, import: "default" }),
).sort((a, b) => a.order - b.order);
