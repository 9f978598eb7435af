import { Badge } from "@mantine/core";
import { t } from "@/i18n";

export const ENABLED_COLUMN = {
  label: t("Status"),
  cell: ({ enabled }: { enabled: boolean }) => (
    <Badge color={enabled ? "teal" : "gray"}>{enabled ? t("Enabled") : t("Disabled")}</Badge>
  ),
};
