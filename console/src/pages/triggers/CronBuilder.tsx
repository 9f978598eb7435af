import { Button, Group, Input, NativeSelect, SegmentedControl, Stack, TextInput } from "@mantine/core";
import { useState } from "react";
import { t } from "@/i18n";
import { optionsOf } from "@/ui/inputs";
import { WEEKDAY_NAMES, WEEKDAYS } from "@/ui/weekdays";
import { fromCron, STEPS, toCron, USUAL, type Recipe } from "./cron";

const PERIODS = { minutes: t("By the minute"), hour: t("Hourly"), day: t("Daily or weekly"), month: t("Monthly") };
const upTo = (count: number) =>
  Array.from({ length: count }, (_, index) => ({ value: String(index), label: String(index).padStart(2, "0") }));
const DAYS_OF_MONTH = [
  ...upTo(32).slice(1),
  ...optionsOf({ L: t("The last day"), LW: t("The last Monday to Friday") }),
];

/** The last chosen day stays chosen. */
export function WeekdayPicker({ value, onChange }: { value: string[]; onChange: (days: string[]) => void }) {
  function toggle(toggled: string) {
    const days = WEEKDAYS.filter((day) => value.includes(day) !== (day === toggled));
    if (days.length) onChange(days);
  }
  return (
    <Input.Wrapper label={t("On these days")} labelElement="div" className="whole-row">
      <Group gap={4} grow>
        {WEEKDAYS.map((day) => (
          <Button
            key={day}
            px={0}
            variant={value.includes(day) ? "filled" : "default"}
            aria-pressed={value.includes(day)}
            onClick={() => toggle(day)}
          >
            {WEEKDAY_NAMES[day]}
          </Button>
        ))}
      </Group>
    </Input.Wrapper>
  );
}

export function CronBuilder({ value, onChange }: { value: string; onChange: (expression: string) => void }) {
  // It has choices that the expression leaves out, such as the hour while "Hourly" is tried.
  const [chosen, setChosen] = useState(USUAL);
  const recipe = toCron(chosen) === value ? chosen : fromCron(value);
  function set(change: Partial<Recipe>) {
    const next = { ...(recipe ?? chosen), ...change };
    setChosen(next);
    onChange(toCron(next));
  }
  const number = (field: "step" | "hour" | "minute") => ({
    value: recipe?.[field],
    onChange: ({ target }: { target: { value: string } }) => set({ [field]: Number(target.value) }),
  });
  return (
    <Stack gap="xs">
      <SegmentedControl
        key={String(!recipe)}
        fullWidth
        data={optionsOf(PERIODS)}
        value={recipe?.every ?? ""}
        onChange={(every) => set({ every: every as Recipe["every"] })}
      />
      {recipe && (
        <Group gap="md" grow>
          {recipe.every === "month" && (
            <NativeSelect
              label={t("Day of the month")}
              data={DAYS_OF_MONTH}
              value={recipe.dayOfMonth}
              onChange={(event) => set({ dayOfMonth: event.target.value })}
            />
          )}
          {(recipe.every === "day" || recipe.every === "month") && (
            <NativeSelect label={t("At hour")} data={upTo(24)} {...number("hour")} />
          )}
          {recipe.every === "minutes" ? (
            <NativeSelect label={t("Minutes between fires")} data={STEPS.map(String)} {...number("step")} />
          ) : (
            <NativeSelect label={t("At minute")} data={upTo(60)} {...number("minute")} />
          )}
        </Group>
      )}
      {recipe && recipe.every !== "month" && (
        <WeekdayPicker value={recipe.weekdays} onChange={(weekdays) => set({ weekdays })} />
      )}
      <TextInput
        required
        name="expression"
        label={t("Cron expression")}
        description={t("Or type any Quartz expression or crontab line")}
        spellCheck={false}
        classNames={{ input: "mono" }}
        value={value}
        onChange={(event) => onChange(event.target.value)}
      />
    </Stack>
  );
}
