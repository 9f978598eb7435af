import { Alert, Button, Checkbox, Group, Stack, Text } from "@mantine/core";
import { useState } from "react";
import { api, type Schemas } from "@/api/client";
import { t } from "@/i18n";
import { Confirm } from "@/ui/controls";
import { Time } from "@/ui/time";

type Props = {
  choices: Schemas["MessageChoice"][];
  same: boolean;
  onSame: (same: boolean) => void;
  onDiscarded: () => Promise<unknown>;
};

/** A rerun or redo waits until each old message is discarded, or the person asks for the same ones. */
export function OldMessages({ choices, same, onSame, onDiscarded }: Props) {
  const [discarding, discard] = useState<string>();
  if (!choices.length) return null;
  const line = (label: string, { message, name, key, sender, received_at, may_discard }: Schemas["MessageBrief"]) => (
    <Group key={message} gap="xs" wrap="nowrap" role="group" aria-label={`${label} ${message}`}>
      <Text size="sm" flex={1} className="wraps">
        <b>{label}</b> {name} {key}, {sender}, <Time at={received_at} />
      </Text>
      {may_discard && (
        <Button variant="default" size="compact-xs" onClick={() => discard(message)}>
          {t("Discard")}
        </Button>
      )}
    </Group>
  );
  return (
    <Alert color="orange" p="xs" title={t("Old messages would be used again")}>
      <Stack gap="xs">
        <Text size="sm">{t("If a later message corrects an old one, discard the old one.")}</Text>
        <Stack gap="xs" mah={200} style={{ overflow: "auto" }}>
          {choices.map(({ job, old, later, sent_again, hidden }, index) => (
            <Stack key={index} gap={2}>
              {job && <Text size="sm">{job}</Text>}
              {old.map((each) => line(t("Old"), each))}
              {later.map((each) => line(each.expired ? t("Later, expired") : t("Later"), each))}
              {sent_again && <Text size="sm">{t("The step that sent it or asked for it is repeated.")}</Text>}
              {hidden && <Text size="sm">{t("There is a message that you may not see.")}</Text>}
            </Stack>
          ))}
        </Stack>
        <Checkbox label={t("Use the same messages")} checked={same} onChange={() => onSame(!same)} />
      </Stack>
      {discarding && (
        <Confirm
          title={t("Discard")}
          text={t("No run will receive this message.")}
          act={() => api.post("messages/{message}/discard", { path: { message: discarding } }).then(onDiscarded)}
          onClose={() => discard(undefined)}
        />
      )}
    </Alert>
  );
}

/** A message may have come since the preview was read, and the refusal then needs its choice on screen. */
export const rereading = (preview: { refetch: () => unknown }) => (error: Error) => {
  preview.refetch();
  throw error;
};
