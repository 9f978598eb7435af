import { Anchor, Group, Stack, Text } from "@mantine/core";
import { api, type Schemas } from "@/api/client";
import { useGet } from "@/api/hooks";
import { t } from "@/i18n";
import { ReasonedButton } from "@/pages/runs/dialogs";
import { RunLink } from "@/pages/runs/RunTable";
import { Panel } from "@/pages/today/Panel";
import { useQueryParam } from "@/shell/location";
import { useCan } from "@/shell/session";
import { Loaded } from "@/ui/states";
import { DotBadge, StatusBadge } from "@/ui/status";
import { JOB_STATES } from "./jobs";
import { MOST_LISTED, RedoNotes } from "./Redo";

const POLLING = { refetchInterval: 3000 };

function Items({ id }: { id: string }) {
  const redo = useGet("redos/{id}", { path: { id } }, POLLING);
  return (
    <Loaded query={redo}>
      {({ items, ...rest }) => (
        <Stack gap={2} mah={260} style={{ overflow: "auto" }}>
          <RedoNotes redo={{ items, ...rest }} />
          {items.slice(0, MOST_LISTED).map(({ job, business_date, status, runs }) => (
            <Group key={`${job} ${business_date}`} gap="xs">
              {status === "outdated" ? (
                <DotBadge {...JOB_STATES.outdated} />
              ) : (
                <StatusBadge state={status === "not_started" ? "queued" : status} />
              )}
              {job} <time>{business_date}</time>
              {runs.map((run) => (
                <RunLink key={run} id={run} />
              ))}
            </Group>
          ))}
          {items.length > MOST_LISTED && t("Showing {shown} of {all} jobs.", { shown: MOST_LISTED, all: items.length })}
        </Stack>
      )}
    </Loaded>
  );
}

function RedoRow({ redo }: { redo: Schemas["RedoSummary"] }) {
  const [open, setOpen] = useQueryParam("redo");
  const canOperate = useCan("operator", redo.job);
  const { job, business_date: day, status } = redo;
  const path = { id: redo.id! };
  return (
    <Stack gap={6} className="map-redo">
      <Group gap="xs">
        <StatusBadge state={status === "planned" ? "queued" : status} />
        <Anchor
          component="button"
          aria-expanded={open === path.id}
          onClick={() => setOpen(open === path.id ? "" : path.id)}
        >
          {t("Redo {job} for {day}", { job, day })}
        </Anchor>
        <Text size="sm" c="dimmed" flex={1} className="wraps">
          {[redo.started_by, redo.reason].filter(Boolean).join(": ")}
        </Text>
        {canOperate && status === "failed" && (
          <ReasonedButton
            label={t("Resume")}
            text={t("Its failed runs are resumed, and the rest follow.")}
            act={(reason) => api.post("redos/{id}/resume", { path, body: { reason } })}
          />
        )}
        {canOperate && (status === "failed" || status === "running") && (
          <ReasonedButton
            label={t("Cancel the redo")}
            text={t("Its runs that have not started are skipped. What they would have replaced stays outdated.")}
            act={(reason) => api.post("redos/{id}/cancel", { path, body: { reason } })}
          />
        )}
      </Group>
      {redo.error && (
        <Text size="sm" c="red" className="wraps">
          {redo.error}
        </Text>
      )}
      {open === path.id && <Items id={path.id} />}
    </Stack>
  );
}

/** Of the latest redos, those of this date and any that is unfinished. */
export function Redos({ day }: { day: string }) {
  const redos = useGet("redos", { query: { limit: 10 } }, POLLING).data?.items.filter(
    ({ business_date, through, status }) =>
      (business_date <= day && day <= through) || status === "running" || status === "failed",
  );
  if (!redos?.length) return null;
  return (
    <Panel title={t("Redos")}>
      {redos.map((redo) => (
        <RedoRow key={redo.id} redo={redo} />
      ))}
    </Panel>
  );
}
