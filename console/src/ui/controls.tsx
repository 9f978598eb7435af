import { ActionIcon, Button, Group, Modal, Stack, Text, Tooltip } from "@mantine/core";
import { IconPlus, type Icon } from "@tabler/icons-react";
import type { ReactNode } from "react";
import { useAction } from "@/api/hooks";
import { t } from "@/i18n";
import { ErrorNote } from "./states";

type IconButtonProps = { label: string; icon: Icon; onClick: () => void; disabled?: boolean };

export function IconButton({ label, icon: Picture, ...rest }: IconButtonProps) {
  return (
    <Tooltip label={label}>
      <ActionIcon variant="subtle" color="gray" aria-label={label} {...rest}>
        <Picture size={17} stroke={1.7} />
      </ActionIcon>
    </Tooltip>
  );
}

export const NewButton = (props: { onClick: () => void; disabled?: boolean; children: ReactNode }) => (
  <Button leftSection={<IconPlus size={15} />} {...props} />
);

interface DialogProps {
  title: string;
  submit: string;
  /** From useAction, with `inline`. */
  action: { mutate: () => void; isPending: boolean; isUnderWay?: () => boolean; error: Error | null };
  onClose: () => void;
  danger?: boolean;
  disabled?: boolean;
  size?: string;
  children?: ReactNode;
}

/** A form in a dialog, open while it is rendered. Enter submits it and Escape closes it. */
export function FormDialog({ title, submit, action, onClose, danger, disabled, size, children }: DialogProps) {
  return (
    <Modal opened title={title} onClose={onClose} size={size} closeOnClickOutside={false}>
      <form
        onSubmit={(event) => {
          event.preventDefault();
          event.stopPropagation();
          if (!action.isPending && !action.isUnderWay?.()) action.mutate();
        }}
      >
        <Stack gap="sm">
          {children}
          <ErrorNote error={action.error} />
          <Group justify="end" gap="xs" mt={4}>
            <Button variant="default" onClick={onClose}>
              {t("Cancel")}
            </Button>
            <Button type="submit" color={danger ? "red" : undefined} loading={action.isPending} disabled={disabled}>
              {submit}
            </Button>
          </Group>
        </Stack>
      </form>
    </Modal>
  );
}

export type Question = { title: string; text: string; submit?: string; act: () => Promise<unknown> };

/** Asks before something that cannot be undone. */
export function Confirm({ title, text, submit = title, act, onClose }: Question & { onClose: () => void }) {
  const action = useAction(act, { inline: true, onSuccess: onClose });
  return (
    <FormDialog danger title={title} submit={submit} action={action} onClose={onClose}>
      <Text size="sm">{text}</Text>
    </FormDialog>
  );
}
