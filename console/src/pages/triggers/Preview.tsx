import "./triggers.css";
import { Alert, Group, Stack, Text } from "@mantine/core";
import { useDebouncedValue } from "@mantine/hooks";
import { IconChevronLeft, IconChevronRight } from "@tabler/icons-react";
import { keepPreviousData, useQuery } from "@tanstack/react-query";
import { useState } from "react";
import { api, type Schemas } from "@/api/client";
import { parseJson, toJson } from "@/api/json";
import { language, locale, t } from "@/i18n";
import { said } from "@/sentences";
import { IconButton } from "@/ui/controls";
import { ErrorNote, Loading } from "@/ui/states";
import { WEEKDAY_NAMES } from "@/ui/weekdays";

export type Trigger = Schemas["TriggerView"]["trigger"];

/** A trigger, with the settings of its job that decide when it fires. */
type Planned = { trigger: Trigger; timezone?: string | null; day_starts?: string | null };

const MOST_COUNTED = 1000;
const monthFormat = new Intl.DateTimeFormat(locale, { year: "numeric", month: "long", timeZone: "UTC" });

/** As the trigger's own clock shows it, with that zone's offset. */
export function NextFires({ times }: { times: string[] }) {
  return (
    <ul className="next-fires" aria-label={t("Next fires")}>
      {times.map((time) => (
        <li key={time}>
          <time dateTime={time}>{time.slice(0, 19).replace("T", " ")}</time> <span>UTC{time.slice(19)}</span>
        </li>
      ))}
    </ul>
  );
}

function Day({ day, open, count = 0, first }: Schemas["FiringDay"]) {
  const times = count >= MOST_COUNTED ? `${count}+` : `×${count}`;
  const state = open === null ? t("Beyond the calendar") : open ? "" : t("Closed day");
  return (
    <div
      role="listitem"
      className="month-day"
      data-day={day}
      data-open={String(open)}
      data-fires={count || undefined}
      title={[day, state, first, count > 1 && times].filter(Boolean).join(" · ")}
    >
      {Number(day.slice(8))}
      <small>{count > 1 ? times : first?.slice(0, 5)}</small>
    </div>
  );
}

/** It opens at the month of `from`. */
export function Month({ planned, from }: { planned: Planned; from: string }) {
  const [moved, setMoved] = useState(0);
  const first = new Date(Date.UTC(Number(from.slice(0, 4)), Number(from.slice(5, 7)) - 1 + moved));
  const body = { ...planned, year: first.getUTCFullYear(), month: first.getUTCMonth() + 1 };
  const month = useQuery({
    queryKey: ["preview/trigger/month", toJson(body)],
    queryFn: () => api.post("preview/trigger/month", { body }),
    placeholderData: keepPreviousData,
  });
  const days = month.data?.items ?? [];
  const lead = days.length ? (new Date(days[0].day).getUTCDay() + 6) % 7 : 0;
  return (
    <Stack gap={4} className="month">
      <Group justify="space-between">
        <IconButton
          label={t("Previous month")}
          icon={IconChevronLeft}
          disabled={moved < 1 && first.getTime() <= Date.now()}
          onClick={() => setMoved(moved - 1)}
        />
        <Text size="sm" fw={600}>
          {monthFormat.format(first)}
        </Text>
        <IconButton label={t("Next month")} icon={IconChevronRight} onClick={() => setMoved(moved + 1)} />
      </Group>
      <div className="month-grid" aria-hidden>
        {Object.values(WEEKDAY_NAMES).map((name) => (
          <span key={name}>{name}</span>
        ))}
      </div>
      <div className="month-grid" role="list" style={{ minHeight: 188 }}>
        {lead > 0 && <div style={{ gridColumn: `span ${lead}` }} />}
        {days.map((day) => (
          <Day key={day.day} {...day} />
        ))}
      </div>
      <ErrorNote error={month.error} />
      <div className="month-legend">
        <i className="month-day" data-fires /> {t("Firing day")}
        {"calendar" in planned.trigger && planned.trigger.calendar && (
          <>
            <i className="month-day" data-open="false" /> {t("Closed day")}
          </>
        )}
        {days.some(({ open }) => open === null) && (
          <>
            <i className="month-day" data-open="null" /> {t("Beyond the calendar")}
          </>
        )}
      </div>
    </Stack>
  );
}

/** What a trigger that is being edited would do. */
export function Preview(planned: Planned) {
  const [json] = useDebouncedValue(toJson(planned), 200);
  const preview = useQuery({
    queryKey: ["preview/trigger", json],
    async queryFn() {
      const asked = parseJson<Planned>(json);
      return { asked, ...(await api.post("preview/trigger", { body: { ...asked, count: 4 } })) };
    },
    placeholderData: keepPreviousData,
  });
  const { data } = preview;
  return (
    <Stack gap="xs" className="trigger-preview">
      {preview.error ? (
        <Alert color="yellow" p="xs" className="wraps" title={t("This cannot fire yet")}>
          {preview.error.message}
        </Alert>
      ) : !data ? (
        <Loading />
      ) : (
        <>
          <Text size="sm" fw={600} className="wraps" aria-live="polite">
            {data.description[language]}
          </Text>
          {data.next.length ? (
            <NextFires times={data.next} />
          ) : (
            <Alert color="yellow" p="xs">
              {t("It has no fires to come.")}
            </Alert>
          )}
          {data.stopped && (
            <Alert color="yellow" p="xs">
              {data.stopped}
            </Alert>
          )}
          {data.warning && (
            <Alert color="yellow" p="xs">
              {said(data, "warning")}
            </Alert>
          )}
          <Month planned={data.asked} from={data.next[0] ?? new Date().toISOString()} />
        </>
      )}
    </Stack>
  );
}
