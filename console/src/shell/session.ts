import { createContext, useContext } from "react";
import { actIn, type Schemas } from "@/api/client";
import { useGet } from "@/api/hooks";
import { t } from "@/i18n";

export type Session = Schemas["Me"];
export type Role = Schemas["Grant"]["role"];

export const ROLE_NAMES: Record<Role, string> = {
  viewer: t("Viewer"),
  auditor: t("Auditor"),
  operator: t("Operator"),
  author: t("Author"),
  admin: t("Admin"),
};
export const TENANT_ROLE_NAMES: Record<Session["role"], string> = { none: t("Only grants"), ...ROLE_NAMES };
/** The other roles whose rights each one has. */
const INCLUDES: Record<Role, Role[]> = {
  viewer: [],
  auditor: ["viewer"],
  operator: ["viewer"],
  author: ["operator", "viewer"],
  admin: ["author", "operator", "auditor", "viewer"],
};

export const SessionContext = createContext<Session>(null!);
export const useSession = () => useContext(SessionContext);
const includes = (held: Session["role"], role: Role) =>
  held === role || (held !== "none" && INCLUDES[held].includes(role));
/** For the whole tenant. */
export const allows = (session: Session, role: Role) => includes(session.role, role);
export const allowsSomewhere = (session: Session, role: Role) =>
  allows(session, role) || !!session.grants?.some((grant) => includes(grant.role, role));

/** Starts again from the home page, so that nothing of one tenant is shown or saved in another. Null is the user's own. */
export function switchTenant(tenant: string | null) {
  actIn(tenant);
  history.replaceState(null, "", "#/");
  location.reload();
}

/** Where the user has each role. The server is asked only for a user who has grants. */
export function useRights() {
  const session = useSession();
  const { data } = useGet("me/rights", {}, { enabled: !!session.grants?.length });
  const has = (where: "jobs" | "projects") => (role: Role, name?: string | null) =>
    allows(session, role) || (!!name && !!data && Object.hasOwn(data[where], name) && data[where][name].includes(role));
  const inProject = has("projects");
  return {
    everywhere: (role: Role) => allows(session, role),
    somewhere: (role: Role) => allowsSomewhere(session, role),
    onJob: has("jobs"),
    inProject,
    projectsWith: (role: Role) => Object.keys(data?.projects ?? {}).filter((name) => inProject(role, name)),
  };
}

/** The job that this part of the page is about. */
export const JobScope = createContext<string | undefined>(undefined);

/** Whether to show an action that needs this role: for the job, else for that of the scope, else for the tenant. */
export function useCan(role: Role, job?: string) {
  const around = useContext(JobScope);
  return useRights().onJob(role, job ?? around);
}
