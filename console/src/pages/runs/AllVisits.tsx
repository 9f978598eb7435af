import { Button, Group, NativeSelect, Text } from "@mantine/core";
import { useState } from "react";
import { useGet } from "@/api/hooks";
import { t } from "@/i18n";
import { Loaded } from "@/ui/states";
import { STATES } from "@/ui/status";
import { isLive, type Run, type Visit } from "./run";
import { Timeline } from "./Timeline";

type Props = { run: Run; selected?: Visit; onSelect: (visit: Visit) => void };

const PAGE = 1000;
const EVERY_STATE = "all";

/** The timeline of a long run, whose `nodes` has only the visits that matter most. The rest come in pages. */
export function AllVisits({ run, selected, onSelect }: Props) {
  const [filter, setFilter] = useState("");
  const [cursors, setCursors] = useState<string[]>([]);
  const totals = new Map<Visit["state"], number>();
  for (const [state, count] of Object.values(run.visit_counts ?? {}).flatMap(Object.entries))
    totals.set(state as Visit["state"], (totals.get(state as Visit["state"]) ?? 0) + count);
  const total = [...totals.values()].reduce((sum, count) => sum + count, 0);
  const state = filter === EVERY_STATE ? undefined : (filter as Visit["state"]);
  const page = useGet(
    "runs/{id}/visits",
    { path: { id: run.id }, query: { limit: PAGE, cursor: cursors.at(-1), state } },
    { enabled: !!filter, refetchInterval: isLive(run) ? 5000 : undefined },
  );
  const next = page.data?.next;
  const label = (text: string, count: number) => `${text} · ${count.toLocaleString()}`;

  return (
    <div className="all-visits">
      <Group gap="xs" px="sm" py={4}>
        <NativeSelect
          size="xs"
          aria-label={t("Visits to list")}
          value={filter}
          onChange={({ currentTarget: { value } }) => {
            setFilter(value);
            setCursors([]);
          }}
          data={[
            { value: "", label: label(t("Open and latest visits"), run.nodes.length) },
            { value: EVERY_STATE, label: label(t("All visits"), total) },
            ...[...totals].map(([value, count]) => ({ value, label: label(STATES[value].label, count) })),
          ]}
        />
        {filter && (
          <>
            <Button
              size="xs"
              variant="default"
              disabled={!cursors.length}
              onClick={() => setCursors(cursors.slice(0, -1))}
            >
              {t("Older")}
            </Button>
            <Button size="xs" variant="default" disabled={!next} onClick={() => setCursors([...cursors, next!])}>
              {t("Newer")}
            </Button>
            <Text size="xs" c="dimmed">
              {t("Page {number}", { number: cursors.length + 1 })}
            </Text>
          </>
        )}
      </Group>
      {filter ? (
        <Loaded query={page}>
          {({ items }) => <Timeline key={cursors.length} run={{ ...run, nodes: items }} {...{ selected, onSelect }} />}
        </Loaded>
      ) : (
        <Timeline {...{ run, selected, onSelect }} />
      )}
    </div>
  );
}
