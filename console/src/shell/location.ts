/** Hash routing with the query inside the hash, as in #/runs?status=failed, so that no server or proxy logs it. */

import { useSyncExternalStore } from "react";

function subscribe(changed: () => void) {
  addEventListener("hashchange", changed);
  return () => removeEventListener("hashchange", changed);
}

export function navigate(to: string, { replace = false } = {}) {
  history[replace ? "replaceState" : "pushState"](null, "", `#${to.replace(/\?$/, "")}`);
  dispatchEvent(new HashChangeEvent("hashchange"));
}

export function useHashPath(): [string, typeof navigate] {
  return [useSyncExternalStore(subscribe, () => location.hash.slice(1).split("?")[0] || "/"), navigate];
}

export const useHashSearch = () => useSyncExternalStore(subscribe, () => location.hash.replace(/^[^?]*\??/, ""));

/** Where a paged list has got to. Setting any other value starts it again. */
export const CURSORS = "after";

/** One value of the address's query, so that filters and selections can be linked to. Empty when it is absent. */
export function useQueryParam(name: string): [string, (value: string | null | undefined) => void] {
  function set(value: string | null | undefined) {
    const [path, search] = location.hash.slice(1).split("?");
    const query = new URLSearchParams(search);
    query.delete(CURSORS);
    if (value) query.set(name, value);
    else query.delete(name);
    navigate(`${path}?${query}`, { replace: true });
  }
  return [new URLSearchParams(useHashSearch()).get(name) ?? "", set];
}
