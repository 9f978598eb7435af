import { Badge, Button, Group, Select, TextInput } from "@mantine/core";
import { IconPlugConnected } from "@tabler/icons-react";
import { useEffect, useState } from "react";
import { api, type Schemas } from "@/api/client";
import { useAction } from "@/api/hooks";
import { t } from "@/i18n";
import { Collection } from "@/pages/collection/Collection";
import { secret, StructForm } from "@/pages/collection/fields";
import { omit, type FormProps, type Kind } from "@/pages/collection/kind";
import { useOwnerField } from "@/pages/collection/rights";
import { ResourcePicker } from "./ResourcePicker";
import { OPTIONS, SCHEMES, SECRETS, schemeOf, withoutPassword } from "./schemes";
import { Outcome, TestButton } from "./TestButton";

type Item = Schemas["ConnectionItem"];
type Connection = Schemas["Connection"];

function Form(props: FormProps<Item, Connection>) {
  const { name, value, onChange, item, readOnly } = props;
  const url = value.url ?? "";
  const scheme = schemeOf(url);
  const project = useOwnerField(value.project);
  return (
    <>
      <Select
        label={t("Type")}
        readOnly={readOnly}
        allowDeselect={false}
        data={[...SCHEMES].map(([value, { label }]) => ({ value, label }))}
        value={scheme?.name ?? null}
        onChange={(chosen) => onChange({ ...value, url: `${chosen}://${url.replace(/^[^/]*\/\//, "")}` })}
      />
      <StructForm
        {...props}
        struct="Connection"
        only={["url", "description", "project", ...(scheme?.options ?? ["password"]), "resources"]}
        hints={{
          project,
          url: { description: scheme && t("Such as {example}", { example: scheme.example }) },
          password: secret({ stored: item?.has_password }),
          private_key: secret({ stored: item?.has_private_key, multiline: true }),
          resources: { render: (field) => <ResourcePicker {...field} /> },
          refresh_token: secret({ stored: item?.has_refresh_token }),
          proxy_password: secret({ stored: item?.has_proxy_password }),
          ca_certificate: { multiline: true },
          client_certificate: { multiline: true },
          pinned_certificate: { multiline: true },
          encoding: { suggestions: ["utf-8", "gb18030", "big5", "shift_jis", "cp1252"] },
        }}
      />
      {!readOnly && <TestUnsaved name={name} value={value} />}
    </>
  );
}

/** What the form hides is not saved, and a hidden secret is dropped. */
function toBody(value: Connection) {
  const used = schemeOf(value.url)?.options ?? OPTIONS;
  const hidden = OPTIONS.filter((option) => !used.includes(option));
  const dropped = hidden.filter((option) => SECRETS.includes(option)).map((option) => [option, ""]);
  return { ...omit(value, ...hidden), ...Object.fromEntries(dropped), url: (value.url ?? "").trim() };
}

/** Unlike a connection's URL, a proxy's usually ends with its port and names no user. */
const withoutProxyPassword = (proxy: string) => (/^[^@]*:\d+$/.test(proxy) ? proxy : withoutPassword(proxy));

function PoolInput({ value, onChange }: { value: string; onChange: (pool: string) => void }) {
  return (
    <TextInput
      label={t("Executor pool")}
      description={t("Whose executor tries it. The default is the root project's")}
      value={value}
      onChange={(event) => onChange(event.target.value)}
    />
  );
}

function TestStored({ name }: { name: string }) {
  const [pool, setPool] = useState("");
  const attempt = () => api.post("connections/{name}/test", { path: { name }, query: { pool: pool.trim() } });
  return (
    <TestButton name={name} role="operator" inProjects attempt={attempt}>
      <PoolInput value={pool} onChange={setPool} />
    </TestButton>
  );
}

function TestUnsaved({ name, value }: { name: string; value: Connection }) {
  const [pool, setPool] = useState("");
  const test = useAction(
    () => api.post("connections/{name}/try", { path: { name }, query: { pool: pool.trim() }, body: toBody(value) }),
    { inline: true },
  );
  const { reset } = test;
  useEffect(() => reset(), [reset, value, pool]); // the outcome is only true of what was tried
  return (
    <>
      <Group gap="xs" align="end" justify="space-between">
        <PoolInput value={pool} onChange={setPool} />
        <Button variant="default" disabled={!name || !value.url || test.isPending} onClick={() => test.mutate()}>
          {t("Test")}
        </Button>
      </Group>
      <Outcome test={test} />
    </>
  );
}

const connections: Kind<Item, Connection> = {
  path: "connections",
  title: t("Connections"),
  newLabel: t("New connection"),
  empty: {
    icon: IconPlugConnected,
    title: t("No connections yet"),
    hint: t("A connection says how to reach a database, a file server, a mail server or a web service."),
  },
  role: "author",
  projectOf: ({ project }) => project,
  columns: [
    { label: t("Type"), cell: ({ url }) => schemeOf(url)?.label },
    { label: "URL", width: "35%", cell: ({ url }) => <span className="mono">{url}</span> },
    { label: t("Description"), cell: ({ description }) => description },
    { label: t("Project"), cell: ({ project }) => project },
    {
      label: t("Credentials"),
      cell: (item) =>
        (item.has_private_key || item.has_password) && (
          <Badge color="gray">{item.has_private_key ? t("Private key") : t("Password")}</Badge>
        ),
    },
  ],
  blank: { url: "" },
  Form,
  withoutSecrets: (value) => ({
    ...omit(value, ...SECRETS),
    url: withoutPassword(value.url ?? ""),
    ...(value.proxy && { proxy: withoutProxyPassword(value.proxy) }),
  }),
  toBody,
  removable: () => true,
  rowActions: ({ name }) => <TestStored name={name} />,
};

export default function Connections() {
  return <Collection kind={connections} />;
}
