import { createContext, useContext } from "react";
import { actIn, type Schemas } from "@/api/client";
import { t } from "@/i18n";

export type Session = Schemas["Me"];
export type Role = Session["role"];

export const ROLE_NAMES: Record<Role, string> = {
  viewer: t("Viewer"),
  auditor: t("Auditor"),
  operator: t("Operator"),
  author: t("Author"),
  admin: t("Admin"),
};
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
export const allows = (session: Session, role: Role) => session.role === role || INCLUDES[session.role].includes(role);

/** Starts again from the home page, so that nothing of one tenant is shown or saved in another. Null is the user's own. */
export function switchTenant(tenant: string | null) {
  actIn(tenant);
  history.replaceState(null, "", "#/");
  location.reload();
}

/** Whether to show an action that needs this role. */
export const useCan = (role: Role) => allows(useSession(), role);
