/** Signing in through an OpenID provider, which sends the browser back to this page with a code. */

import { api } from "@/api/client";
import { t } from "@/i18n";
import { navigate } from "./location";

const WANTED_PAGE = "batonflow.wanted-page";

/** In a new tab, the work in this one stays as it is. */
export async function goToProvider(inNewTab: boolean) {
  const { url } = await api.post("login/oidc/start");
  sessionStorage.setItem(WANTED_PAGE, location.hash.slice(1));
  if (inNewTab) open(url, "_blank", "noopener");
  else location.assign(url);
}

/** The new session, if the provider has just sent the browser here. */
export async function returnFromProvider() {
  const query = new URLSearchParams(location.search);
  const [state, code, error] = ["state", "code", "error"].map((name) => query.get(name));
  if (!state || !(code || error)) return;
  history.replaceState(null, "", location.pathname);
  navigate(sessionStorage.getItem(WANTED_PAGE) || "/", { replace: true });
  // Anyone can write a link to this page, so only the error's code is shown.
  if (!code) throw new Error(t("The provider refused the sign-in ({error})", { error: /^\w{0,50}/.exec(error!)![0] }));
  return api.post("login/oidc", { body: { state, code } });
}
