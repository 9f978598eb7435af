import { createContext, useCallback, useContext, useMemo, useState } from "react";
import { notifyError } from "@/api/hooks";
import { parseJson, toJson } from "@/api/json";
import { t } from "@/i18n";
import { useSession } from "@/shell/session";

/** Work that was kept in one scope is not seen in another, such as a new job with a deleted one's name. */
export const UnsavedScope = createContext<string | null | undefined>(undefined);

/**
 * State that survives a reload or an expired login, kept in this browser for this user. It is undefined when nothing
 * is kept: set it to that after a save. Never keep a password or secret here.
 */
export function useUnsaved<T>(name: string): [T | undefined, (value: T | undefined) => void] {
  const { name: user, tenant } = useSession();
  const scope = useContext(UnsavedScope);
  const key = `batonflow.unsaved.${toJson([tenant, user, name, ...(scope ? [scope] : [])])}`;
  const work = useMemo(() => new Work<T>(key), [key]);
  const [state, setState] = useState({ work, value: work.found });
  const keep = useCallback(
    (value: T | undefined) => {
      setState({ work, value });
      try {
        work.write(value);
      } catch {
        notifyError(new Error(t("This browser has no room to keep your unsaved work. Save it now.")));
      }
    },
    [work],
  );
  return [state.work === work ? state.value : work.found, keep];
}

const TAB_KEY = "batonflow.tab";

function tabId(): string {
  if (!sessionStorage.getItem(TAB_KEY)) sessionStorage.setItem(TAB_KEY, String(Date.now() + Math.random()));
  return sessionStorage.getItem(TAB_KEY)!;
}

/**
 * Each tab has its own work, in sessionStorage, which no other tab can touch. A spare copy in localStorage outlives
 * the tab, and a new tab begins from the spare of the newest tab that left one.
 */
class Work<T> {
  readonly found: T | undefined;
  private taken?: { key: string; text: string };

  constructor(private key: string) {
    let text = sessionStorage.getItem(key);
    if (text === null) {
      const spare = Object.keys(localStorage)
        .filter((each) => each.startsWith(key))
        .sort()
        .pop();
      text = spare ? localStorage.getItem(spare)! : "";
      if (spare) this.taken = { key: spare, text };
      else sessionStorage.setItem(key, ""); // so that a reload does not bring what another tab begins later
    }
    this.found = text ? parseJson<T>(text) : undefined;
  }

  write(value: T | undefined) {
    const text = value === undefined ? "" : toJson(value);
    sessionStorage.setItem(this.key, text);
    if (this.taken && localStorage.getItem(this.taken.key) === this.taken.text) localStorage.removeItem(this.taken.key);
    if (text) localStorage.setItem(this.key + tabId(), text);
    else localStorage.removeItem(this.key + tabId());
  }
}
