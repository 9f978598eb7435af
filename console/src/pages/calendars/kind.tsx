import { Badge, Checkbox, Group, Textarea } from "@mantine/core";
import { useIntersection } from "@mantine/hooks";
import type { Schemas } from "@/api/client";
import { useGet } from "@/api/hooks";
import { locale, t } from "@/i18n";
import type { FormProps, Kind } from "@/pages/collection/kind";
import { DateInput } from "@/ui/inputs";
import { WEEKDAY_NAMES, WEEKDAYS } from "@/ui/weekdays";

type Item = Schemas["CalendarItem"];
type Definition = Schemas["CalendarDefinition"];

const WARNING_DAYS = 60;

export function CoveredUntil({ date }: { date: string | null | undefined }) {
  if (!date) return <Badge color="gray">{t("No end date")}</Badge>;
  const daysLeft = (Date.parse(`${date}T23:59:59`) - Date.now()) / 86_400_000;
  if (daysLeft < 0) return <Badge color="red">{t("Ended on {date}", { date })}</Badge>;
  return <Badge color={daysLeft < WARNING_DAYS ? "yellow" : "teal"}>{t("Covered until {date}", { date })}</Badge>;
}

/** The list lacks these dates: the server would take seconds to work out hundreds. So a row asks once it is in view. */
function BuiltinCoverage({ name }: { name: string }) {
  const { ref, entry } = useIntersection();
  const { data } = useGet("calendars/{name}", { path: { name } }, { enabled: !!entry?.isIntersecting });
  return <div ref={ref}>{data ? <CoveredUntil date={data.covers_until} /> : "…"}</div>;
}

function Form({ value, onChange, item, readOnly }: FormProps<Item, Definition>) {
  const dates = (field: "excluded_dates" | "included_dates", label: string, description: string) => (
    <Textarea
      {...{ label, description, readOnly }}
      rows={8}
      classNames={{ input: "mono" }}
      value={value[field]?.join("\n") ?? ""}
      onChange={(event) => onChange({ ...value, [field]: event.target.value.split("\n") })}
    />
  );
  const limit = (field: "covers_from" | "covers_until", label: string, description: string) => (
    <DateInput
      {...{ label, description, readOnly }}
      value={value[field] ?? ""}
      onChange={(day) => onChange({ ...value, [field]: day || null })}
    />
  );
  return (
    <>
      {item?.builtin && (
        <Badge color="yellow">{t("Saving makes your own copy, which replaces the built-in one")}</Badge>
      )}
      <Checkbox.Group
        label={t("Closed every week")}
        readOnly={readOnly}
        value={value.excluded_weekdays ?? []}
        onChange={(days) =>
          onChange({
            ...value,
            excluded_weekdays: WEEKDAYS.filter((day) => days.includes(day)) as Definition["excluded_weekdays"],
          })
        }
      >
        <Group gap="sm" mt={4}>
          {WEEKDAYS.map((day) => (
            <Checkbox key={day} value={day} label={WEEKDAY_NAMES[day]} styles={{ label: { paddingLeft: 5 } }} />
          ))}
        </Group>
      </Checkbox.Group>
      <Group grow align="start">
        {dates("excluded_dates", t("Closed dates"), t("One a line, such as 2027-10-01"))}
        {dates("included_dates", t("Open dates"), t("Open although their weekday is closed"))}
      </Group>
      <Group grow align="start">
        {limit("covers_from", t("Covers from"), t("Empty means the start of the first year listed"))}
        {limit("covers_until", t("Covers until"), t("Empty means the end of the last year listed"))}
      </Group>
    </>
  );
}

function checkedDates(lines: string[] = []) {
  const dates = lines.map((line) => line.trim()).filter(Boolean);
  const bad = dates.find((date) => new Date(date).toJSON()?.slice(0, 10) !== date);
  if (bad) throw new Error(t("{text} is not a date such as 2027-10-01", { text: bad }));
  return dates;
}

/** Listed before the hundreds of other countries and exchanges. */
const isCommon = ({ name, builtin }: Item) => !builtin || ["weekdays", "CN", "XSHG", "XSHE"].includes(name);

export const calendars: Kind<Item, Definition> = {
  path: "calendars",
  title: t("Calendars"),
  newLabel: t("New calendar"),
  role: "author",
  columns: [
    {
      label: t("Source"),
      width: "35%",
      cell: (item) => (item.builtin ? [t("Built in"), titleOf(item.name)].filter(Boolean).join(" · ") : t("Your own")),
    },
    {
      label: t("Coverage"),
      width: "35%",
      cell: (item) => (item.builtin ? <BuiltinCoverage name={item.name} /> : <CoveredUntil date={item.covers_until} />),
    },
  ],
  blank: { excluded_weekdays: ["SAT", "SUN"] },
  Form,
  withoutSecrets: (value) => value,
  toBody: (value) => ({
    ...value,
    excluded_dates: checkedDates(value.excluded_dates),
    included_dates: checkedDates(value.included_dates),
  }),
  removable: ({ builtin }) => !builtin,
  arrange: (items) =>
    new Map(items.toSorted((a, b) => Number(isCommon(b)) - Number(isCommon(a))).map((item) => [item, 0])),
  href: (name) => `/calendars/${encodeURIComponent(name)}`,
};

const countries = new Intl.DisplayNames(locale, { type: "region", fallback: "none" });
const OTHERS: Record<string, string> = {
  weekdays: t("Monday to Friday"),
  XSHG: t("Shanghai Stock Exchange"),
  XSHE: t("Shenzhen Stock Exchange"),
};
const titleOf = (code: string) => (/^[A-Z]{2}$/.test(code) ? countries.of(code) : OTHERS[code]);
