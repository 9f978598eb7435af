import { Anchor, Badge } from "@mantine/core";
import { Link } from "wouter";
import type { Schemas } from "@/api/client";
import { useGet } from "@/api/hooks";
import { t } from "@/i18n";
import { Panel } from "@/pages/today/Panel";
import { Loaded, Nothing } from "@/ui/states";
import { Time } from "@/ui/time";

type Alert = Schemas["Alert"];

const KINDS: Record<Alert["kind"], { label: string; color: string; tab: string }> = {
  failure: { label: t("Failed"), color: "red", tab: "runs" },
  unknown_outcome: { label: t("Outcome unknown"), color: "orange", tab: "runs" },
  conditions_gave_up: { label: t("Gave up waiting"), color: "red", tab: "conditions" },
  deadline: { label: t("Deadline missed"), color: "pink", tab: "runs" },
  late: { label: t("Running late"), color: "yellow", tab: "runs" },
  input_replaced: { label: t("Input replaced"), color: "orange", tab: "conditions" },
  missed_fire: { label: t("Missed fire"), color: "orange", tab: "triggers" },
  broken_trigger: { label: t("Broken trigger"), color: "red", tab: "triggers" },
  wrong_clock: { label: t("Wrong clock"), color: "orange", tab: "triggers" },
  calendar_running_out: { label: t("Calendar running out"), color: "yellow", tab: "triggers" },
  no_executor: { label: t("No executor"), color: "orange", tab: "runs" },
  stalled: { label: t("No progress"), color: "red", tab: "runs" },
  unreadable_run: { label: t("Unreadable run"), color: "red", tab: "runs" },
  not_stored: { label: t("Not stored"), color: "red", tab: "runs" },
  approval: { label: t("Waits for an approval"), color: "blue", tab: "runs" },
  change: { label: t("Change to approve"), color: "blue", tab: "" },
  undelivered: { label: t("Mail undelivered"), color: "orange", tab: "runs" },
  message_expired: { label: t("Message expired"), color: "orange", tab: "" },
  summary: { label: t("Summary of the day"), color: "gray", tab: "" },
};
export const KIND_OPTIONS = Object.entries(KINDS).map(([value, { label }]) => ({ value, label }));

export function alertHref({ run, job, kind, key }: Alert) {
  if (run) return `/runs/${run}`;
  if (kind === "summary") return "/today";
  if (kind === "change") return `/changes/${key}`;
  if (kind === "message_expired") return "/messages?state=expired";
  return job === "(server)" ? "/alerts" : `/jobs/${job}/${KINDS[kind].tab}`;
}

export const KindBadge = ({ kind }: Pick<Alert, "kind">) => (
  <Badge color={KINDS[kind].color}>{KINDS[kind].label}</Badge>
);

export function RecentAlerts() {
  const alerts = useGet("alerts", { query: { limit: 5 } }, { refetchInterval: 5000 });
  return (
    <Panel
      title={t("Recent alerts")}
      beside={
        <Anchor component={Link} href="/alerts">
          {t("All")}
        </Anchor>
      }
    >
      <Loaded query={alerts}>
        {({ items }) =>
          !items.length ? (
            <Nothing>{t("No alerts")}</Nothing>
          ) : (
            items.map((alert) => (
              <Link key={alert.id} href={alertHref(alert)} className="day-row" data-narrow>
                <b>{alert.job}</b>
                <KindBadge kind={alert.kind} />
                <span className="day-row-note">
                  <Time at={alert.raised_at} /> · {alert.text}
                </span>
              </Link>
            ))
          )
        }
      </Loaded>
    </Panel>
  );
}
