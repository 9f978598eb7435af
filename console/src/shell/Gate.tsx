import { Center, Modal } from "@mantine/core";
import { useEffect, useState, type ReactNode } from "react";
import { useLocation } from "wouter";
import { actingIn, api, hasStatus, link } from "@/api/client";
import { notifyWarning, queries } from "@/api/hooks";
import { t } from "@/i18n";
import { Failed, Loading } from "@/ui/states";
import { navigate } from "./location";
import { LoginForm, Welcome } from "./Login";
import { SessionContext, switchTenant, type Session } from "./session";

const PROBE_MS = 2000;

/** Shows its children to someone who is logged in. When the login expires they stay mounted, so nothing is lost. */
export function Gate({ children }: { children: ReactNode }) {
  const [path] = useLocation();
  const [session, setSession] = useState<Session>();
  const [error, setError] = useState<Error>();
  const [expired, setExpired] = useState(false);
  const [reachable, setReachable] = useState(true);

  useEffect(() => {
    link.onUnauthorized = () => setExpired(true);
    link.onReachable = setReachable;
    link.onWarning = notifyWarning;
    api.get("me").then(setSession, (error) => {
      if (actingIn() && hasStatus(error, 403, 404)) switchTenant(null);
      else setError(error);
    });
  }, []);

  useEffect(() => {
    if (reachable) return;
    const probe = setInterval(() => api.get("me").catch(() => {}), PROBE_MS);
    return () => {
      clearInterval(probe);
      void queries.invalidateQueries();
    };
  }, [reachable]);

  function enter(next: Session) {
    if (actingIn()) return switchTenant(null);
    if (session && (session.name !== next.name || session.tenant !== next.tenant)) return location.reload();
    if (path === "/setup") navigate("/", { replace: true });
    setSession(next);
    setExpired(false);
    void queries.invalidateQueries();
  }

  if (path === "/setup" || (!session && hasStatus(error, 401)))
    return <Welcome setUp={path === "/setup"} onDone={enter} />;
  if (!session)
    return <Center h="100dvh">{error ? <Failed error={error} retry={() => location.reload()} /> : <Loading />}</Center>;
  return (
    <SessionContext value={session}>
      {children}
      {!reachable && (
        <div className="offline" role="alert">
          {t("The server cannot be reached. Trying again…")}
        </div>
      )}
      {expired && (
        <Modal
          opened
          onClose={() => {}}
          withCloseButton={false}
          size="sm"
          zIndex={300}
          title={t("Your login has expired. Your work is still here.")}
        >
          <LoginForm knownName={session.name} onDone={enter} />
        </Modal>
      )}
    </SessionContext>
  );
}
