import { Button, Center, Loader, Stack, Text, ThemeIcon } from "@mantine/core";
import { IconAlertTriangle, IconInbox, type Icon } from "@tabler/icons-react";
import type { UseQueryResult } from "@tanstack/react-query";
import { Component, type ReactNode } from "react";
import { hasStatus } from "@/api/client";
import { t } from "@/i18n";

export { ErrorNote } from "./ErrorNote";

export function Loading() {
  return (
    <Center p="xl" flex={1} className="appears-late" role="status" aria-label={t("Loading")}>
      <Loader size="sm" />
    </Center>
  );
}

type EmptyProps = { title: string; hint?: string; icon?: Icon; children?: ReactNode };

export function Empty({ title, hint, icon: Picture = IconInbox, children }: EmptyProps) {
  return (
    <Stack align="center" justify="center" gap={8} p="xl" flex={1} ta="center">
      <ThemeIcon variant="light" color="gray" size={44} radius="xl">
        <Picture size={22} stroke={1.5} />
      </ThemeIcon>
      <Text fw={600}>{title}</Text>
      {hint && (
        <Text c="dimmed" size="sm" maw={440} className="wraps">
          {hint}
        </Text>
      )}
      {children}
    </Stack>
  );
}

/** What `Empty` is to a page, for a small panel. */
export const Nothing = ({ children }: { children: ReactNode }) => (
  <Text size="sm" c="dimmed" ta="center" py="lg">
    {children}
  </Text>
);

export function Failed({ error, retry }: { error: Error; retry: () => void }) {
  const title = hasStatus(error, 404) ? t("Not found") : t("This could not be loaded");
  return (
    <Empty icon={IconAlertTriangle} title={title} hint={error.message}>
      <Button variant="default" onClick={retry}>
        {t("Try again")}
      </Button>
    </Empty>
  );
}

/** A query's data, or its loading or error state. Data stays on screen when a refresh fails. */
export function Loaded<T>({ query, children }: { query: UseQueryResult<T>; children: (data: T) => ReactNode }) {
  if (query.data !== undefined) return children(query.data);
  return query.error ? <Failed error={query.error} retry={() => void query.refetch()} /> : <Loading />;
}

export class Boundary extends Component<{ children: ReactNode }, { error?: Error }> {
  state: { error?: Error } = {};
  static getDerivedStateFromError = (error: Error) => ({ error });

  render() {
    const { error } = this.state;
    return error ? <Failed error={error} retry={() => location.reload()} /> : this.props.children;
  }
}
