import { useCallback, useState } from "react";
import { notifyError } from "@/api/hooks";
import { parseJson, toJson } from "@/api/json";
import { t } from "@/i18n";
import { useSession } from "@/shell/session";

/**
 * State that survives a reload or an expired login, kept in this browser for this user. It is undefined when nothing
 * is kept: set it to that after a save. Never keep a password or secret here.
 */
export function useUnsaved<T>(name: string): [T | undefined, (value: T | undefined) => void] {
  const { name: user, tenant } = useSession();
  const key = `batonflow.unsaved.${toJson([tenant, user, name])}`;
  const [state, setState] = useState(() => ({ key, value: read<T>(key) }));
  const keep = useCallback(
    (value: T | undefined) => {
      setState({ key, value });
      try {
        if (value === undefined) localStorage.removeItem(key);
        else localStorage.setItem(key, toJson(value));
      } catch {
        notifyError(new Error(t("This browser has no room to keep your unsaved work. Save it now.")));
      }
    },
    [key],
  );
  return [state.key === key ? state.value : read<T>(key), keep];
}

function read<T>(key: string): T | undefined {
  const text = localStorage.getItem(key);
  return text ? parseJson<T>(text) : undefined;
}
