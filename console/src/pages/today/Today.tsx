import "./today.css";
import { Alert, Anchor, Button, Stack } from "@mantine/core";
import { IconCalendarDue } from "@tabler/icons-react";
import type { CSSProperties } from "react";
import { Link } from "wouter";
import type { Schemas } from "@/api/client";
import { useGet } from "@/api/hooks";
import { t } from "@/i18n";
import { RecentAlerts } from "@/pages/alerts/alerts";
import { DayMap } from "@/pages/day/DayMap";
import { useQueryParam } from "@/shell/location";
import { Page } from "@/ui/Page";
import { Empty, Loaded } from "@/ui/states";
import { Charts } from "./Charts";
import { DateStepper } from "./dates";
import { GroupList, GROUPS, type GroupName } from "./groups";

const [FEW, MANY] = [6, 200];
const NAMES = Object.keys(GROUPS) as GroupName[];

type DayProps = { overview: Schemas["Overview"]; isNow: boolean; only?: GroupName; setOnly: (group?: string) => void };

function Day({ overview, isNow, only, setOnly }: DayProps) {
  const { counts, earlier, business_date: day } = overview;
  const shown = NAMES.filter((name) => counts[name] > 0 && (!only || name === only));
  return (
    <Stack gap="sm" miw={0}>
      {Object.keys(earlier).length > 0 && (
        <Alert color="orange" p="xs">
          {t("Earlier dates have unfinished runs:")}
          {Object.entries(earlier).map(([date, count]) => (
            <Anchor key={date} component={Link} href={`/today?date=${date}`} ml="sm">
              <time>
                {date} ({count})
              </time>
            </Anchor>
          ))}
        </Alert>
      )}
      {shown.map((name) => (
        <GroupList key={name} {...{ name, overview, isNow }} onMore={only ? undefined : () => setOnly(name)} />
      ))}
      {!shown.length &&
        (only ? (
          <Empty title={t("Nothing matches")} />
        ) : (
          <Empty
            icon={IconCalendarDue}
            title={t("Nothing to show for {day}", { day })}
            hint={t("Runs appear here as they are expected, wait, run and end.")}
          >
            <Button variant="default" component={Link} href="/jobs">
              {t("Go to the jobs")}
            </Button>
          </Empty>
        ))}
    </Stack>
  );
}

export function Today() {
  const [date, setDate] = useQueryParam("date");
  const [wanted, setOnly] = useQueryParam("only");
  const only = NAMES.find((name) => name === wanted);
  const query = useGet(
    "overview",
    { query: { business_date: date, limit: only ? MANY : FEW } },
    { refetchInterval: 3000 },
  );
  const counts = query.data?.counts;
  const day = query.data?.business_date ?? date;
  const isToday = !date;
  return (
    <Page
      title={isToday ? t("Today") : t("Business date")}
      beside={<DateStepper value={day} onChange={setDate} />}
      actions={
        !isToday && (
          <Button variant="default" onClick={() => setDate("")}>
            {t("Back to today")}
          </Button>
        )
      }
    >
      <div className="tiles">
        {NAMES.map((name) => (
          <button
            key={name}
            type="button"
            className="tile"
            aria-pressed={name === only}
            data-empty={!counts?.[name] || undefined}
            style={
              {
                "--tone": `light-dark(var(--mantine-color-${GROUPS[name].color}-light-color), var(--mantine-color-${GROUPS[name].color}-4))`,
              } as CSSProperties
            }
            onClick={() => setOnly(name === only ? "" : name)}
          >
            <span>{GROUPS[name].label}</span> <b>{counts?.[name].toLocaleString("en") ?? "–"}</b>
          </button>
        ))}
      </div>
      {!only && <DayMap date={date} />}
      <div className="today-columns">
        <Loaded query={query}>{(overview) => <Day {...{ overview, only, setOnly }} isNow={isToday} />}</Loaded>
        <Stack gap="sm" miw={0}>
          {day && <Charts until={day} onPick={setDate} />}
          <RecentAlerts />
        </Stack>
      </div>
    </Page>
  );
}
