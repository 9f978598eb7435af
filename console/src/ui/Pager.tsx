import { Button, Group } from "@mantine/core";
import { t } from "@/i18n";

interface Props {
  /** The cursors of the pages passed on the way to this one. */
  cursors: string[];
  next?: string | null;
  onChange: (cursors: string[]) => void;
}

export function Pager({ cursors, next, onChange }: Props) {
  if (!next && !cursors.length) return null;
  return (
    <Group gap="xs" justify="end">
      <Button variant="default" disabled={!cursors.length} onClick={() => onChange(cursors.slice(0, -1))}>
        {t("Newer")}
      </Button>
      <Button variant="default" disabled={!next} onClick={() => onChange([...cursors, next!])}>
        {t("Older")}
      </Button>
    </Group>
  );
}
