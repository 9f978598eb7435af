import { Button, PasswordInput, Stack, Text } from "@mantine/core";
import { useState, type ReactNode } from "react";
import { api } from "@/api/client";
import { useAction } from "@/api/hooks";
import { t } from "@/i18n";
import { Page } from "@/ui/Page";
import { ErrorNote } from "@/ui/states";

const BLANK = { current: "", next: "", again: "" };

export function Password({ tabs }: { tabs: ReactNode }) {
  const [typed, setTyped] = useState(BLANK);
  const change = useAction(
    async () => {
      if (typed.next !== typed.again) throw new Error(t("The two passwords differ"));
      await api.post("me/password", { body: { current: typed.current, new: typed.next } });
    },
    { inline: true, done: t("Your password has been changed"), onSuccess: () => setTyped(BLANK) },
  );
  const input = (field: keyof typeof BLANK) => ({
    required: true,
    value: typed[field],
    onChange: (event: { target: { value: string } }) => setTyped({ ...typed, [field]: event.target.value }),
  });
  return (
    <Page title={t("System")} beside={tabs}>
      <Stack
        component="form"
        gap="sm"
        maw={360}
        onSubmit={(event) => {
          event.preventDefault();
          if (!change.isPending) change.mutate();
        }}
      >
        <Text size="sm" c="dimmed">
          {t("A new password logs you out everywhere else.")}
        </Text>
        <PasswordInput {...input("current")} label={t("Current password")} autoComplete="current-password" />
        <PasswordInput
          {...input("next")}
          name="new"
          label={t("New password")}
          description={t("At least 8 characters")}
          minLength={8}
          autoComplete="new-password"
        />
        <PasswordInput {...input("again")} label={t("Repeat the password")} autoComplete="new-password" />
        <ErrorNote error={change.error} />
        <Button type="submit" mr="auto" loading={change.isPending}>
          {t("Change password")}
        </Button>
      </Stack>
    </Page>
  );
}
