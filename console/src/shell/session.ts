import { createContext, useContext } from "react";
import { actIn, type Schemas } from "@/api/client";
import { t } from "@/i18n";

export type Session = Schemas["Me"];
export type Role = Session["role"];

/** From the least to the most. */
export const ROLE_NAMES: Record<Role, string> = {
  viewer: t("Viewer"),
  operator: t("Operator"),
  author: t("Author"),
  admin: t("Admin"),
};
const RANKED = Object.keys(ROLE_NAMES);

export const SessionContext = createContext<Session>(null!);
export const useSession = () => useContext(SessionContext);
export const allows = (session: Session, role: Role) => RANKED.indexOf(session.role) >= RANKED.indexOf(role);

/** Starts again from the home page, so that nothing of one tenant is shown or saved in another. Null is the user's own. */
export function switchTenant(tenant: string | null) {
  actIn(tenant);
  history.replaceState(null, "", "#/");
  location.reload();
}

/** Whether to show an action that needs this role. */
export const useCan = (role: Role) => allows(useSession(), role);
