import { Anchor, Button, Code, Modal, Select } from "@mantine/core";
import { IconBraces, IconMail, IconTrash } from "@tabler/icons-react";
import { useState } from "react";
import { Link, useParams } from "wouter";
import { api, type Schemas } from "@/api/client";
import { useGet } from "@/api/hooks";
import { toJson } from "@/api/json";
import { t } from "@/i18n";
import { useQueryParam } from "@/shell/location";
import { allowsSomewhere, useSession } from "@/shell/session";
import { Confirm, IconButton } from "@/ui/controls";
import { DataTable, type Column } from "@/ui/DataTable";
import { SearchInput } from "@/ui/inputs";
import { HeaderTabs, Page } from "@/ui/Page";
import { Paged } from "@/ui/Paged";
import { Empty, Loaded } from "@/ui/states";
import { DotBadge } from "@/ui/status";
import { Time } from "@/ui/time";
import { Effects, MESSAGE_STATES, type Message } from "./effects";
import { SendDialog } from "./SendDialog";

type Address = { name: string; key: string };

const TABS = [
  { id: "received", label: t("Received") },
  { id: "awaited", label: t("Awaited") },
];
const ADDRESS: Column<Address & { business_date: string | null }>[] = [
  { label: t("Name"), width: "14%", cell: ({ name }) => name },
  { label: t("Key"), width: "14%", cell: ({ key }) => key },
  { label: t("Business date"), cell: ({ business_date }) => business_date },
];
const RECEIVED: Column<Message>[] = [
  { label: t("Time"), cell: (message) => <Time at={message.received_at} /> },
  ...ADDRESS,
  { label: t("Sender"), width: "12%", cell: ({ sender }) => sender },
  { label: t("State"), cell: ({ state }) => <DotBadge {...MESSAGE_STATES[state]} /> },
  { label: t("What it did"), width: "34%", cell: (message) => <Effects message={message} /> },
];
const AWAITED: Column<Schemas["SubscriptionView"]>[] = [
  { label: t("Since"), cell: ({ since }) => <Time at={since} /> },
  ...ADDRESS,
  {
    label: t("Run"),
    width: "34%",
    cell: ({ job, node, run }) => (
      <Anchor component={Link} href={`/runs/${run}`} inherit>
        {job} · {node}
      </Anchor>
    ),
  },
];

function Variables({ message, onClose }: { message: string; onClose: () => void }) {
  return (
    <Modal opened size="lg" title={t("Variables")} onClose={onClose}>
      <Loaded query={useGet("messages", { query: { message } })}>
        {({ items }) => <Code block>{toJson(items[0]?.variables ?? {}, 2)}</Code>}
      </Loaded>
    </Modal>
  );
}

function Received({ query }: { query: Address & { state: string } }) {
  const [shown, show] = useState<string>();
  const [discarding, discard] = useState<string>();
  const empty = Object.values(query).some(Boolean) ? (
    <Empty title={t("Nothing matches")} />
  ) : (
    <Empty
      icon={IconMail}
      title={t("No messages")}
      hint={t("Other systems send a message to start a run, meet a condition or reach a waiting node.")}
    />
  );
  const actions = ({ message, state, may_discard }: Message) => (
    <>
      {may_discard && state === "kept" && (
        <IconButton label={t("Discard")} icon={IconTrash} onClick={() => discard(message)} />
      )}
      <IconButton label={t("Variables")} icon={IconBraces} onClick={() => show(message)} />
    </>
  );
  return (
    <>
      <Paged
        path="messages"
        query={{ ...query, state: query.state as Message["state"] }}
        refetchInterval={3000}
        empty={empty}
      >
        {(items) => <DataTable rows={items} columns={RECEIVED} keyOf={({ message }) => message} actions={actions} />}
      </Paged>
      {shown && <Variables message={shown} onClose={() => show(undefined)} />}
      {discarding && (
        <Confirm
          title={t("Discard")}
          text={t("No run will receive this message.")}
          act={() => api.post("messages/{message}/discard", { path: { message: discarding } })}
          onClose={() => discard(undefined)}
        />
      )}
    </>
  );
}

function Awaited({ query, send }: { query: Address; send?: (to: Address) => void }) {
  const actions = ({ name, key }: Address) => (
    <Button variant="subtle" size="compact-xs" onClick={() => send?.({ name, key })}>
      {t("Send it")}
    </Button>
  );
  return (
    <Paged
      path="subscriptions"
      query={query}
      refetchInterval={3000}
      empty={<Empty title={t("No run waits for one")} />}
    >
      {(items) => <DataTable rows={items} columns={AWAITED} keyOf={(_, index) => index} actions={send && actions} />}
    </Paged>
  );
}

export default function MessagesPage() {
  const { tab = "received" } = useParams();
  const [name, setName] = useQueryParam("name");
  const [key, setKey] = useQueryParam("key");
  const [state, setState] = useQueryParam("state");
  const [sending, send] = useState<Address>();
  const canSend = allowsSomewhere(useSession(), "operator");
  return (
    <Page
      title={t("Messages")}
      beside={<HeaderTabs base="/messages" tabs={TABS} active={tab} />}
      actions={
        <>
          <SearchInput w={160} placeholder={t("Name")} value={name} onChange={setName} />
          <SearchInput w={160} placeholder={t("Key")} value={key} onChange={setKey} />
          {tab !== "awaited" && (
            <Select
              w={160}
              aria-label={t("State")}
              placeholder={t("Any state")}
              clearable
              data={Object.entries(MESSAGE_STATES).map(([value, { label }]) => ({ value, label }))}
              value={state || null}
              onChange={setState}
            />
          )}
          {canSend && <Button onClick={() => send({ name, key })}>{t("Send a message")}</Button>}
        </>
      }
    >
      {tab === "awaited" ? (
        <Awaited query={{ name, key }} send={canSend ? send : undefined} />
      ) : (
        <Received query={{ name, key, state }} />
      )}
      {sending && <SendDialog to={sending} onClose={() => send(undefined)} />}
    </Page>
  );
}
