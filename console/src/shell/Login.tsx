import { Anchor, Button, Divider, Group, Paper, PasswordInput, Stack, Text, TextInput, Title } from "@mantine/core";
import { useState } from "react";
import { Link } from "wouter";
import { api } from "@/api/client";
import { useAction, useGet } from "@/api/hooks";
import { t } from "@/i18n";
import { ErrorNote } from "@/ui/states";
import { useQueryParam } from "./location";
import logo from "./logo.svg";
import { Preferences } from "./Preferences";
import { goToProvider } from "./provider";
import type { Session } from "./session";

type Props = { setUp?: boolean; knownName?: string; refusal?: Error; onDone: (session: Session) => void };

export function LoginForm({ setUp, knownName = "", refusal, onDone }: Props) {
  const [token] = useQueryParam("token");
  const [name, setName] = useState(knownName);
  const [password, setPassword] = useState("");
  const [repeated, setRepeated] = useState("");
  const submit = useAction(
    async () => {
      if (!setUp) return api.post("login", { body: { name, password } });
      if (password !== repeated) throw new Error(t("The two passwords differ"));
      return api.post("setup", { body: { name, password, token } });
    },
    { inline: true, onSuccess: onDone },
  );
  const methods = useGet("login", undefined, { enabled: !setUp, staleTime: "static" }).data;
  const leave = useAction(() => goToProvider(!!knownName), { inline: true });
  const field = { size: "sm", required: true, withAsterisk: false };
  const secret = { ...field, autoComplete: setUp ? "new-password" : "current-password" };
  return (
    <Stack
      component="form"
      gap="sm"
      onSubmit={(event) => {
        event.preventDefault();
        submit.mutate();
      }}
    >
      {!setUp && methods?.oidc && (
        <>
          <Button size="sm" loading={leave.isPending} onClick={() => leave.mutate()}>
            {t("Use single sign-on")}
          </Button>
          <ErrorNote error={leave.error ?? refusal} />
          <Divider label={t("or")} />
        </>
      )}
      <TextInput
        {...field}
        name="name"
        label={t("User name")}
        description={!setUp && methods?.ldap && t("Your name in the directory, or a local user")}
        autoComplete="username"
        autoFocus={!knownName}
        value={name}
        onChange={(event) => setName(event.target.value)}
      />
      <PasswordInput
        {...secret}
        name="password"
        label={t("Password")}
        data-autofocus
        minLength={setUp ? 8 : undefined}
        description={setUp && t("At least 8 characters")}
        value={password}
        onChange={(event) => setPassword(event.target.value)}
      />
      {setUp && (
        <PasswordInput
          {...secret}
          label={t("Repeat the password")}
          value={repeated}
          onChange={(event) => setRepeated(event.target.value)}
        />
      )}
      <ErrorNote error={submit.error} />
      <Button
        type="submit"
        size="sm"
        variant={!setUp && methods?.oidc ? "default" : undefined}
        mt={4}
        loading={submit.isPending}
      >
        {setUp ? t("Create the admin") : t("Log in")}
      </Button>
    </Stack>
  );
}

export function Welcome({ setUp, refusal, onDone }: Props) {
  return (
    <Stack component="main" mih="100dvh" align="center" justify="center" bg="var(--sunken)" p="md">
      <Group gap={10}>
        <img src={logo} width={30} height={30} alt="" />
        <Title order={1} fz={22}>
          Batonflow
        </Title>
      </Group>
      <Paper withBorder p="lg" w={360} maw="100%" radius="md">
        {setUp && (
          <Text fw={600} mb="sm">
            {t("Welcome. Create the first admin.")}
          </Text>
        )}
        <LoginForm key={String(setUp)} setUp={setUp} refusal={refusal} onDone={onDone} />
      </Paper>
      {setUp ? (
        <Anchor component={Link} href="/" fz="sm">
          {t("Already set up? Log in")}
        </Anchor>
      ) : (
        <Text size="sm" c="dimmed" ta="center">
          {t("New server? Open the link that it printed when it started.")}
        </Text>
      )}
      <Group gap={4} c="dimmed">
        <Preferences />
      </Group>
    </Stack>
  );
}
