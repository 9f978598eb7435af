import { Button, Center, Modal, Stack, Text } from "@mantine/core";
import { useWindowEvent } from "@mantine/hooks";
import { useEffect, useEffectEvent, useState, type ReactNode } from "react";
import { useLocation } from "wouter";
import { actingIn, api, hasStatus, link, type ApiError } from "@/api/client";
import { notifyWarning, queries } from "@/api/hooks";
import { toJson } from "@/api/json";
import { t } from "@/i18n";
import { Failed, Loading } from "@/ui/states";
import { navigate } from "./location";
import { LoginForm, Welcome } from "./Login";
import { returnFromProvider } from "./provider";
import { SessionContext, switchTenant, type Session } from "./session";

const [CHECK_MS, PROBE_MS] = [5000, 2000];
const DISABLED = "this user is disabled"; // the refusal's code
const otherTabs = new BroadcastChannel("batonflow.login");

/** Why this tab cannot act as the user that it shows. */
type Lockout = { cause: "expired" | "disabled" } | { cause: "replaced"; by: Session };

const isSame = (one: Session, other: Session) => one.name === other.name && one.tenant === other.tenant;

/** Shows its children to someone who is logged in. When the login ends they stay mounted, so nothing is lost. */
export function Gate({ children }: { children: ReactNode }) {
  const [path] = useLocation();
  const [session, setSession] = useState<Session>();
  const [error, setError] = useState<Error>();
  const [refusal, setRefusal] = useState<Error>(); // of a sign-in through the provider
  const [lockout, setLockout] = useState<Lockout>();
  const [reachable, setReachable] = useState(true);

  function admit(next: Session) {
    if (link.lockedOut) setTimeout(() => void queries.invalidateQueries());
    Object.assign(link, { user: next.name, lockedOut: false });
    setSession((old) => (toJson(old) === toJson(next) ? old : next));
    setLockout(undefined);
  }
  function lockOut(next: Lockout) {
    link.lockedOut = true;
    setLockout(next);
  }
  async function readLogin() {
    try {
      const found = await api.get("me");
      if (session && !isSame(session, found)) lockOut({ cause: "replaced", by: found });
      else admit(found);
    } catch (failure) {
      const error = failure as Error;
      if (actingIn() && hasStatus(error, 403, 404)) switchTenant(null);
      else if (!session) setError(error);
      else if (hasStatus(error, 401))
        lockOut({ cause: (error as ApiError).code === DISABLED ? "disabled" : "expired" });
    }
  }
  const check = useEffectEvent(() => void readLogin());
  const begin = useEffectEvent(() =>
    returnFromProvider().then(
      (next) => (next ? enter(next) : readLogin()),
      (failure: Error) => {
        setRefusal(failure);
        void readLogin();
      },
    ),
  );

  useEffect(() => {
    link.onUnauthorized = otherTabs.onmessage = () => check();
    link.onReachable = setReachable;
    link.onWaiting = (change) => navigate(`/changes/${change}`);
    link.onWarning = notifyWarning;
    void begin();
  }, []);
  useWindowEvent("focus", () => void (session && readLogin()));

  const isActive = !!session && !lockout;
  useEffect(() => {
    if (reachable && !isActive) return;
    const timer = setInterval(() => document.hidden || check(), reachable ? CHECK_MS : PROBE_MS);
    return () => {
      clearInterval(timer);
      if (!reachable) void queries.invalidateQueries();
    };
  }, [reachable, isActive]);

  function enter(next: Session) {
    otherTabs.postMessage("changed");
    if (actingIn() || (session && !isSame(session, next))) switchTenant(null);
    else admit(next);
  }

  if (!session && hasStatus(error, 401)) return <Welcome setUp={path === "/setup"} refusal={refusal} onDone={enter} />;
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
      {lockout && <LockedOut lockout={lockout} name={session.name} onDone={enter} />}
    </SessionContext>
  );
}

function LockedOut({ lockout, name, onDone }: { lockout: Lockout; name: string; onDone: (next: Session) => void }) {
  const other = lockout.cause === "replaced" && lockout.by;
  const title = other
    ? t("{name} has logged in, in another tab", { name: other.name })
    : lockout.cause === "disabled"
      ? t("Your account is disabled. Ask an admin.")
      : t("Your login has expired. Your work is still here.");
  return (
    <Modal opened onClose={() => {}} withCloseButton={false} size="sm" zIndex={300} title={title}>
      <Stack gap="sm">
        {other && (
          <>
            <Button variant="default" size="sm" onClick={() => switchTenant(null)}>
              {t("Continue as {name}", { name: other.name })}
            </Button>
            <Text size="sm">{t("Or log in again to go on with your work here.")}</Text>
          </>
        )}
        <LoginForm knownName={name} onDone={onDone} />
      </Stack>
    </Modal>
  );
}
