import { Button, Group, Text } from "@mantine/core";
import { IconChevronLeft, IconChevronRight, IconPencil } from "@tabler/icons-react";
import { useParams } from "wouter";
import type { Schemas } from "@/api/client";
import { useGet } from "@/api/hooks";
import { locale, t } from "@/i18n";
import { Editor } from "@/pages/collection/Editor";
import { useQueryParam } from "@/shell/location";
import { useCan } from "@/shell/session";
import { IconButton } from "@/ui/controls";
import { Page } from "@/ui/Page";
import { Loaded } from "@/ui/states";
import { weekdayName } from "@/ui/weekdays";
import { ImportButton } from "./Import";
import { calendars, CoveredUntil } from "./kind";
import "./year.css";

const STATES = { open: t("Open day"), closed: t("Closed day"), uncovered: t("Not covered") };
const range = (length: number) => [...Array(length).keys()];

export default function CalendarPage() {
  const { name } = useParams<{ name: string }>();
  const [chosen, setYear] = useQueryParam("year");
  const [, edit] = useQueryParam("edit");
  const year = Number(chosen) || new Date().getFullYear();
  const definition = useGet("calendars/{name}", { path: { name } }).data;
  const days = useGet("calendars/{name}/years/{year}", { path: { name, year: String(year) } });
  const canAuthor = useCan("author");
  return (
    <Page
      title={name}
      parent={{ label: t("Calendars"), href: "/calendars" }}
      beside={definition && <CoveredUntil date={definition.covers_until} />}
      actions={
        canAuthor &&
        definition && (
          <>
            <ImportButton into={name} />
            <Button variant="default" leftSection={<IconPencil size={14} />} onClick={() => edit(name)}>
              {t("Edit")}
            </Button>
          </>
        )
      }
    >
      <Group gap="xs">
        <IconButton label={t("Previous year")} icon={IconChevronLeft} onClick={() => setYear(String(year - 1))} />
        <Text fw={600} size="lg">
          {year}
        </Text>
        <IconButton label={t("Next year")} icon={IconChevronRight} onClick={() => setYear(String(year + 1))} />
        {days.data && (
          <Text size="sm" c="dimmed">
            {t("{open} open, {closed} closed", { open: days.data.open.length, closed: days.data.closed.length })}
          </Text>
        )}
        <Group gap="md" ml="auto" fz="sm">
          {Object.entries(STATES).map(([state, label]) => (
            <Group key={state} gap={6}>
              <span className="year-day" data-day={state} aria-hidden style={{ width: 24 }}>
                1
              </span>
              {label}
            </Group>
          ))}
        </Group>
      </Group>
      <Loaded query={days}>{(data) => <Year days={data} />}</Loaded>
      <Editor kind={calendars} />
    </Page>
  );
}

function Year({ days }: { days: Schemas["CalendarYear"] }) {
  const [open, closed] = [new Set(days.open), new Set(days.closed)];
  return (
    <div className="year">
      {range(12).map((month) => {
        const first = new Date(days.year, month, 1);
        return (
          <section key={month} className="year-month">
            <h2>{first.toLocaleDateString(locale, { month: "long" })}</h2>
            {range(7).map((day) => (
              <small key={day} aria-hidden>
                {weekdayName(day, "narrow")}
              </small>
            ))}
            {range(new Date(days.year, month + 1, 0).getDate()).map((index) => {
              const date = new Date(Date.UTC(days.year, month, index + 1)).toISOString().slice(0, 10);
              const state = open.has(date) ? "open" : closed.has(date) ? "closed" : "uncovered";
              const style = index ? undefined : { gridColumnStart: first.getDay() || 7 };
              return (
                <time
                  key={date}
                  dateTime={date}
                  className="year-day"
                  data-day={state}
                  title={`${date} · ${STATES[state]}`}
                  style={style}
                >
                  {index + 1}
                </time>
              );
            })}
          </section>
        );
      })}
    </div>
  );
}
