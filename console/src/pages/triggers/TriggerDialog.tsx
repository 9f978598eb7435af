import { NativeSelect, Stack } from "@mantine/core";
import { t } from "@/i18n";
import { useJob } from "@/pages/job-settings/editing";
import { EntryDialog, type Entries } from "@/pages/job-settings/entries";
import { choice, picker, StructFields, ZONES } from "@/pages/job-settings/fields";
import { optionsOf } from "@/ui/inputs";
import type { FieldHint } from "@/ui/SchemaForm";
import { WEEKDAY_NAMES, WEEKDAYS } from "@/ui/weekdays";
import { toCron, USUAL } from "./cron";
import { CronBuilder, WeekdayPicker } from "./CronBuilder";
import { Preview, type Trigger } from "./Preview";

export const KINDS: Record<Trigger["type"], string> = {
  cron: t("At set times (cron)"),
  daily_interval: t("Repeating within each day"),
  calendar_interval: t("At a fixed interval"),
  calendar_offset: t("On the nth open day"),
  message: t("For each message"),
};
export const CATCH_UPS = { skip: t("Skip them"), once: t("Run once"), all: t("Run them all") };
export const BLANK: Trigger = { type: "cron", expression: toCron(USUAL) };

const STRUCTS = {
  cron: "CronTrigger",
  daily_interval: "DailyIntervalTrigger",
  calendar_interval: "CalendarIntervalTrigger",
  calendar_offset: "CalendarOffsetTrigger",
  message: "MessageTrigger",
};
const CLOCK_UNITS = { second: t("seconds"), minute: t("minutes"), hour: t("hours") };
const LONG_UNITS = {
  day: t("days"),
  week: t("weeks"),
  month: t("months"),
  quarter: t("quarters"),
  half_year: t("half-years"),
  year: t("years"),
};
const PERIODS = {
  week: t("Each week"),
  month: t("Each month"),
  quarter: t("Each quarter"),
  half_year: t("Each half-year"),
  year: t("Each year"),
};

type TimedTrigger = Exclude<Trigger, { type: "message" }>;
type Fields = Record<string, FieldHint>;
const interval = { label: t("Interval"), description: "" };
const OWN_FIELDS: Record<Trigger["type"], Fields> = {
  cron: {},
  message: {
    message: { label: t("Message name"), description: t("Each message of this name starts one run") },
    key_variable: {
      label: t("Variable for its key"),
      description: t("The run gets the key, as text, under this name"),
    },
  },
  daily_interval: {
    interval,
    unit: choice(t("Unit"), CLOCK_UNITS, "minute"),
    start_time_of_day: { label: t("Each day from"), description: "" },
    end_time_of_day: { label: t("Each day until"), description: "" },
    days_of_week: {
      render: ({ value, onChange }) => <WeekdayPicker value={(value ?? WEEKDAYS) as string[]} onChange={onChange} />,
    },
  },
  calendar_interval: {
    interval,
    unit: choice(t("Unit"), { ...CLOCK_UNITS, ...LONG_UNITS }, "day"),
    start: { label: t("First fire") },
  },
  calendar_offset: {
    unit: choice(t("Period"), PERIODS, "month"),
    time_of_day: { label: t("Time"), description: "" },
    inner_offset: { label: t("Open days to pass over"), description: t("0 is the first open day, 1 the second") },
    outer_offset: { label: t("Then move by days"), description: t("Plain days later, or earlier if negative") },
    reversed: { label: t("Count from the end of the period"), description: "" },
  },
};
const SHARED_FIELDS: Fields = {
  calendar: picker(t("Calendar"), "calendars"),
  timezone: { label: t("Time zone"), suggestions: ZONES },
};

const rareFields = (trigger: Trigger): Fields => ({
  start: { label: t("Valid from"), hidden: trigger.type === "calendar_interval" },
  end: { label: t("Valid until") },
  misfire: choice(t("After missed fires"), CATCH_UPS, "once"),
  repeat_count: { label: t("Repeat count") },
  excluded_dates: { label: t("Excluded dates"), description: t("Press Enter after each date") },
  week_start: choice(t("A week begins on"), WEEKDAY_NAMES, "MON"),
  preserve_hour_of_day: { label: t("Keep the time of day when the clocks change"), description: "" },
  skip_day_if_hour_missing: {
    label: t("Drop a fire whose time the clocks jump over"),
    description: t("Only with the option above"),
  },
  variables: { label: t("Variables") },
  paused: { label: t("Keep it paused"), description: "" },
});

export function TriggerDialog({ entries }: { entries: Entries<"triggers"> }) {
  const draft = entries.draft!;
  const trigger = draft.value;
  const job = useJob(entries.job);
  const set = (value: Trigger) => entries.setDraft({ ...draft, value });
  function setKind(type: string) {
    const { timezone, start, end, calendar, misfire, variables, paused } = trigger as TimedTrigger;
    const timing = type === "message" ? {} : { timezone, start: start ?? undefined, end, calendar, misfire };
    set({ ...(type === "cron" ? BLANK : { type }), ...timing, variables, paused } as Trigger);
  }
  const form = { struct: STRUCTS[trigger.type], value: trigger, onChange: set };
  return (
    <EntryDialog
      entries={entries}
      newTitle={t("New trigger")}
      size="920px"
      kind={
        <NativeSelect
          label={t("Type")}
          data={optionsOf(KINDS)}
          value={trigger.type}
          onChange={(event) => setKind(event.target.value)}
        />
      }
    >
      <div className="trigger-columns">
        <Stack gap="sm" key={trigger.type}>
          {trigger.type === "cron" ? (
            <CronBuilder value={trigger.expression} onChange={(expression) => set({ ...trigger, expression })} />
          ) : (
            <StructFields {...form} fields={OWN_FIELDS[trigger.type]} />
          )}
          <StructFields {...form} fields={SHARED_FIELDS} />
          <details className="trigger-more">
            <summary>{trigger.type === "message" ? t("Variables") : t("Validity, missed fires and variables")}</summary>
            <StructFields {...form} fields={rareFields(trigger)} />
          </details>
        </Stack>
        {trigger.type !== "message" && (
          <Preview trigger={trigger} timezone={job.timezone} day_starts={job.day_starts} />
        )}
      </div>
    </EntryDialog>
  );
}
