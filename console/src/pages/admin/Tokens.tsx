import { Alert, Badge, Button, Group, Modal, MultiSelect, Select, Stack, TagsInput, TextInput } from "@mantine/core";
import { useClipboard } from "@mantine/hooks";
import { IconKey } from "@tabler/icons-react";
import { useState, type ReactNode } from "react";
import { api, type Schemas } from "@/api/client";
import { useAction, useAll } from "@/api/hooks";
import { t } from "@/i18n";
import { allowsSomewhere, ROLE_NAMES, useSession, type Role } from "@/shell/session";
import { Confirm, FormDialog, NewButton } from "@/ui/controls";
import { DataTable, type Column } from "@/ui/DataTable";
import { optionsOf } from "@/ui/inputs";
import { Page } from "@/ui/Page";
import { useApiSchemas } from "@/ui/schema";
import { Empty, Loaded } from "@/ui/states";
import { Time } from "@/ui/time";

type Token = Schemas["TokenView"];

const NEVER = "never";
const LIFETIMES = [
  ...[7, 30, 90, 365].map((days) => ({ value: String(days), label: t("In {days} days", { days }) })),
  { value: NEVER, label: t("Never") },
];

const orAll = (names: string[]) => (names.length ? names : null);

const COLUMNS: Column<Token>[] = [
  { label: t("Name"), width: "28%", cell: (token) => token.name },
  { label: "ID", cell: (token) => <span className="mono">{token.id}</span> },
  { label: t("Role"), cell: (token) => ROLE_NAMES[token.role] },
  {
    label: t("Only for"),
    cell: ({ jobs, actions, messages }) =>
      [jobs, actions, messages].flatMap((names) => names?.join(", ") ?? []).join(" · "),
  },
  { label: t("User"), cell: (token) => token.user },
  { label: t("Created"), cell: (token) => <Time at={token.created_at} /> },
  {
    label: t("Expires"),
    cell: ({ expires_at: at }) =>
      !at ? t("Never") : Date.parse(at) < Date.now() ? <Badge color="red">{t("Expired")}</Badge> : <Time at={at} />,
  },
];

export function Tokens({ tabs }: { tabs: ReactNode }) {
  const tokens = useAll("tokens");
  const [creating, setCreating] = useState(false);
  const [revoking, setRevoking] = useState<Token>();
  const revokeButton = (token: Token) => (
    <Button
      variant="subtle"
      color="red"
      size="compact-xs"
      aria-label={t("Revoke {name}", { name: token.name })}
      onClick={() => setRevoking(token)}
    >
      {t("Revoke")}
    </Button>
  );
  return (
    <Page
      title={t("System")}
      beside={tabs}
      actions={<NewButton onClick={() => setCreating(true)}>{t("New token")}</NewButton>}
    >
      <Loaded query={tokens}>
        {(items) =>
          items.length ? (
            <DataTable
              rows={items.toSorted((a, b) => b.created_at.localeCompare(a.created_at))}
              columns={COLUMNS}
              keyOf={({ id }) => id}
              actions={revokeButton}
            />
          ) : (
            <Empty
              icon={IconKey}
              title={t("No tokens yet")}
              hint={t("A token lets a script or the command line use the API, with your role or a lower one.")}
            />
          )
        }
      </Loaded>
      {creating && <NewToken onClose={() => setCreating(false)} />}
      {revoking && (
        <Confirm
          title={t("Revoke {name}", { name: revoking.name })}
          text={t("Whatever uses this token loses access at once.")}
          submit={t("Revoke")}
          act={() => api.delete("tokens/{id}", { path: { id: revoking.id } })}
          onClose={() => setRevoking(undefined)}
        />
      )}
    </Page>
  );
}

function NewToken({ onClose }: { onClose: () => void }) {
  const session = useSession();
  const [name, setName] = useState("");
  const [role, setRole] = useState<Role>("viewer");
  const [days, setDays] = useState("90");
  const [jobs, setJobs] = useState<string[]>([]);
  const [actions, setActions] = useState<string[]>([]);
  const [messages, setMessages] = useState<string[]>([]);
  const knownJobs = useAll("jobs").data?.map((job) => job.name);
  const knownActions = useApiSchemas()?.TokenView.properties?.actions.anyOf?.[0].items?.enum as string[] | undefined;
  const narrowed = { jobs: orAll(jobs), actions: orAll(actions) as Token["actions"], messages: orAll(messages) };
  const clipboard = useClipboard();
  const create = useAction(
    () => api.post("tokens", { body: { name, role, ...narrowed, days: days === NEVER ? null : Number(days) } }),
    { inline: true },
  );
  const token = create.data?.token;
  if (token) {
    return (
      <Modal opened size="lg" title={name} onClose={onClose} closeOnClickOutside={false}>
        <Stack gap="sm">
          <Alert color="yellow" p="xs">
            {t("Copy the token now. It is shown only this once.")}
          </Alert>
          <TextInput
            data-autofocus
            readOnly
            aria-label={t("Token")}
            classNames={{ input: "mono" }}
            value={token}
            error={clipboard.error && t("Select it and copy it by hand")}
            onFocus={(event) => event.target.select()}
          />
          <Group justify="end" gap="xs">
            <Button variant="default" onClick={() => clipboard.copy(token)}>
              {clipboard.copied ? t("Copied") : t("Copy")}
            </Button>
            <Button onClick={onClose}>{t("Done")}</Button>
          </Group>
        </Stack>
      </Modal>
    );
  }
  const roles = optionsOf(ROLE_NAMES).filter(({ value }) => allowsSomewhere(session, value as Role));
  return (
    <FormDialog title={t("New token")} submit={t("Create")} action={create} disabled={!name.trim()} onClose={onClose}>
      <TextInput
        data-autofocus
        required
        name="name"
        label={t("Name")}
        description={t("Says what it is for")}
        value={name}
        onChange={(event) => setName(event.target.value)}
      />
      <Select
        label={t("Role")}
        allowDeselect={false}
        data={roles}
        value={role}
        onChange={(chosen) => setRole(chosen as Role)}
      />
      <MultiSelect
        label={t("Only these jobs")}
        description={t("Leave it empty for all")}
        searchable
        limit={100}
        data={knownJobs}
        value={jobs}
        onChange={setJobs}
      />
      <MultiSelect
        label={t("Only these actions")}
        description={t("Leave it empty for all that the role allows")}
        searchable
        data={knownActions?.toSorted()}
        value={actions}
        onChange={setActions}
      />
      <TagsInput
        label={t("Only these messages")}
        description={t("With no actions chosen, the token can then only send them")}
        splitChars={[]}
        value={messages}
        onChange={setMessages}
      />
      <Select
        label={t("Expires")}
        allowDeselect={false}
        data={LIFETIMES}
        value={days}
        onChange={(chosen) => setDays(chosen!)}
      />
    </FormDialog>
  );
}
