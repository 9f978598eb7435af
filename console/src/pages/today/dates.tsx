import { Group, Text } from "@mantine/core";
import { IconChevronLeft, IconChevronRight } from "@tabler/icons-react";
import { useState } from "react";
import { locale, t } from "@/i18n";
import { IconButton } from "@/ui/controls";
import { DateInput } from "@/ui/inputs";

const DAY_MS = 86_400_000;
const isDate = (text: string) => /^(19|20|21)\d\d-\d\d-\d\d$/.test(text) && !Number.isNaN(Date.parse(text));
const weekday = new Intl.DateTimeFormat(locale, { weekday: "long", timeZone: "UTC" });

export const addDays = (day: string, days: number) =>
  new Date(Date.parse(day) + days * DAY_MS).toISOString().slice(0, 10);

/** A date that is half typed stays in the field and changes nothing. */
export function DateStepper({ value, onChange }: { value: string; onChange: (day: string) => void }) {
  const [typing, setTyping] = useState<string>();
  const known = isDate(value);
  function type(text: string) {
    setTyping(isDate(text) ? undefined : text);
    if (isDate(text)) onChange(text);
  }
  return (
    <Group gap={4} ml={{ sm: "sm" }}>
      <IconButton
        label={t("Previous day")}
        icon={IconChevronLeft}
        disabled={!known}
        onClick={() => onChange(addDays(value, -1))}
      />
      <DateInput
        aria-label={t("Business date")}
        value={typing ?? value}
        onChange={type}
        onBlur={() => setTyping(undefined)}
      />
      <IconButton
        label={t("Next day")}
        icon={IconChevronRight}
        disabled={!known}
        onClick={() => onChange(addDays(value, 1))}
      />
      <Text size="sm" c="dimmed">
        {known && weekday.format(new Date(value))}
      </Text>
    </Group>
  );
}
