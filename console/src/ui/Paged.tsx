import { Button, Group } from "@mantine/core";
import type { UseQueryResult } from "@tanstack/react-query";
import { type ReactNode } from "react";
import type { Options } from "@/api/client";
import { useGet, type ItemOf } from "@/api/hooks";
import { t } from "@/i18n";
import { CURSORS, useQueryParam } from "@/shell/location";
import { Loaded } from "./states";

type Path = "messages" | "subscriptions" | "runs" | "alerts" | "audit" | "changes";
type Queries = { [P in Path]: NonNullable<Options<"get", P>["query"]> };
type Page<P extends Path> = { items: ItemOf<P>[]; next?: string | null };

interface Props<P extends Path> {
  path: P;
  query: Queries[P];
  refetchInterval?: number;
  empty: ReactNode;
  children: (items: ItemOf<P>[]) => ReactNode;
}

/** A list that the server hands out newest first, a page at a time. The page is in the address, so Back returns to it. */
export function Paged<P extends Path>({ path, query, refetchInterval, empty, children }: Props<P>) {
  const [passed, setPassed] = useQueryParam(CURSORS);
  const cursors = passed ? passed.split(" ") : [];
  const setCursors = (next: string[]) => setPassed(next.join(" "));
  const page = useGet<Path>(path, { query: { ...query, cursor: cursors.at(-1) } }, { refetchInterval });
  return (
    <Loaded query={page as UseQueryResult<Page<P>>}>
      {({ items, next }) => (
        <>
          {items.length ? children(items) : empty}
          {(next || cursors.length > 0) && (
            <Group gap="xs" justify="end">
              <Button variant="default" disabled={!cursors.length} onClick={() => setCursors(cursors.slice(0, -1))}>
                {t("Newer")}
              </Button>
              <Button variant="default" disabled={!next} onClick={() => setCursors([...cursors, next!])}>
                {t("Older")}
              </Button>
            </Group>
          )}
        </>
      )}
    </Loaded>
  );
}
