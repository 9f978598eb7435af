import { Burger, Menu, UnstyledButton } from "@mantine/core";
import { useHotkeys } from "@mantine/hooks";
import { IconBuilding, IconLogout, IconMapOff, IconSearch, IconUserCircle } from "@tabler/icons-react";
import { Fragment, Suspense, useState } from "react";
import { Link, Redirect, Route, Switch, useLocation } from "wouter";
import { actingIn, api } from "@/api/client";
import { useAction } from "@/api/hooks";
import { t } from "@/i18n";
import { Boundary, Empty, Loading } from "@/ui/states";
import { GoTo } from "./GoTo";
import logo from "./logo.svg";
import { Preferences } from "./Preferences";
import { pages } from "./registry";
import { allows, allowsSomewhere, TENANT_ROLE_NAMES, switchTenant, useSession } from "./session";

const GROUPS = { work: "", define: t("Definitions"), admin: t("Administration") };

export function Shell() {
  const session = useSession();
  const [path] = useLocation();
  const [searching, setSearching] = useState(false);
  const [menuOpen, setMenuOpen] = useState(false);
  useHotkeys([["mod+K", () => setSearching(true)]], []);
  const logOut = useAction(() => api.post("logout"), { onSuccess: () => switchTenant(null) });
  const visible = pages.filter(
    (page) => !page.role || (page.inProjects ? allowsSomewhere : allows)(session, page.role),
  );
  const links = visible.flatMap((page) => (page.nav ? [{ ...page.nav, href: page.path.replace(/\/:.*/, "") }] : []));
  links.sort((a, b) => a.order - b.order);

  return (
    <div className="shell">
      <Burger
        className="menu-button"
        size="sm"
        aria-label={t("Menu")}
        opened={menuOpen}
        onClick={() => setMenuOpen(!menuOpen)}
      />
      <nav className="sidebar" data-open={menuOpen || undefined}>
        <div className="brand">
          <img src={logo} width={22} height={22} alt="" />
          <span>Batonflow</span>
        </div>
        {actingIn() && (
          <Link href="/system/tenants" className="nav-link" onClick={() => setMenuOpen(false)}>
            <IconBuilding size={17} stroke={1.7} color="var(--mantine-color-orange-text)" />
            <span>{t("Tenant: {name}", { name: session.tenant })}</span>
          </Link>
        )}
        <UnstyledButton
          className="nav-link"
          c="dimmed"
          onClick={() => {
            setSearching(true);
            setMenuOpen(false);
          }}
        >
          <IconSearch size={17} stroke={1.7} />
          <span>{t("Go to…")} Ctrl K</span>
        </UnstyledButton>
        {Object.entries(GROUPS).map(([group, heading]) => {
          const members = links.filter((link) => (link.group ?? "work") === group);
          return (
            <Fragment key={group}>
              {heading && members.length > 0 && <div className="nav-group">{heading}</div>}
              {members.map(({ href, label, icon: Picture }) => (
                <Link
                  key={href}
                  href={href}
                  title={label}
                  onClick={() => setMenuOpen(false)}
                  className="nav-link"
                  aria-current={`${path}/`.startsWith(`${href}/`) ? "page" : undefined}
                >
                  <Picture size={17} stroke={1.7} />
                  <span>{label}</span>
                </Link>
              ))}
            </Fragment>
          );
        })}
        <div style={{ flex: 1, minHeight: 12 }} />
        <Preferences />
        <Menu position="top-start" width={200}>
          <Menu.Target>
            <UnstyledButton className="nav-link">
              <IconUserCircle size={17} stroke={1.7} />
              <span>{session.name}</span>
            </UnstyledButton>
          </Menu.Target>
          <Menu.Dropdown>
            <Menu.Label>
              {TENANT_ROLE_NAMES[session.role]} · {session.tenant}
            </Menu.Label>
            <Menu.Item leftSection={<IconLogout size={15} />} onClick={() => logOut.mutate()}>
              {t("Log out")}
            </Menu.Item>
          </Menu.Dropdown>
        </Menu>
      </nav>
      <main>
        <Boundary key={path.split("/", 3).join("/")}>
          <Suspense fallback={<Loading />}>
            <Switch>
              {visible.map(({ path, component: Content }) => (
                <Route key={path} path={path}>
                  <Content />
                </Route>
              ))}
              <Route path={/^\/(setup)?$/}>
                <Redirect to={links[0].href} replace />
              </Route>
              <Route>
                <Empty
                  icon={IconMapOff}
                  title={t("Not found")}
                  hint={t("There is no such page, or your role cannot see it.")}
                />
              </Route>
            </Switch>
          </Suspense>
        </Boundary>
      </main>
      {searching && <GoTo links={links} onClose={() => setSearching(false)} />}
    </div>
  );
}
