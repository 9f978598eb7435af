import { Anchor, Group, Text, Title } from "@mantine/core";
import { useDocumentTitle } from "@mantine/hooks";
import type { ReactNode } from "react";
import { Link } from "wouter";

interface Props {
  title: string;
  parent?: { label: string; href: string };
  /** Shown after the title: badges, tabs or filters. */
  beside?: ReactNode;
  actions?: ReactNode;
  /** The body is a flex column that fills the window, with no padding. */
  flush?: boolean;
  children: ReactNode;
}

export function Page({ title, parent, beside, actions, flush, children }: Props) {
  useDocumentTitle(`${title} · Batonflow`);
  return (
    <>
      <header className="page-header">
        {parent && (
          <Group gap={8} wrap="nowrap">
            <Anchor component={Link} href={parent.href} c="dimmed">
              {parent.label}
            </Anchor>
            <Text c="dimmed">/</Text>
          </Group>
        )}
        <Title order={1} fz={16} className="wraps">
          {title}
        </Title>
        {beside}
        <Group gap="xs" ml="auto">
          {actions}
        </Group>
      </header>
      <div className={flush ? "fills" : "page-body"}>{children}</div>
    </>
  );
}

type TabsProps = { base: string; tabs: { id: string; label: string }[]; active: string };

export function HeaderTabs({ base, tabs, active }: TabsProps) {
  return (
    <nav className="header-tabs">
      {tabs.map(({ id, label }) => (
        <Link key={id} href={`${base}/${id}`} className="nav-link" aria-current={id === active ? "page" : undefined}>
          {label}
        </Link>
      ))}
    </nav>
  );
}
