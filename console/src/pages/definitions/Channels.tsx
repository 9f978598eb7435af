import { Badge, MultiSelect, Text } from "@mantine/core";
import { IconBellRinging } from "@tabler/icons-react";
import { api, type Schemas } from "@/api/client";
import { useAll } from "@/api/hooks";
import { language, t } from "@/i18n";
import { KIND_OPTIONS } from "@/pages/alerts/alerts";
import { Collection } from "@/pages/collection/Collection";
import { choice, secret, StructForm } from "@/pages/collection/fields";
import { omit, type FormProps, type Kind } from "@/pages/collection/kind";
import { inWords } from "@/sentences";
import { optionsOf } from "@/ui/inputs";
import { TestButton } from "./TestButton";

type Item = Schemas["ChannelItem"];
type Channel = Schemas["Channel"];

const TYPES: Record<string, string> = {
  mail: t("Mail"),
  dingtalk: t("DingTalk"),
  wecom: t("WeCom"),
  slack: "Slack",
  webhook: "Webhook",
};
const OPTIONS: Record<Channel["type"], string[]> = {
  mail: ["to", "connection"],
  dingtalk: ["url", "secret"],
  wecom: ["url"],
  slack: ["url"],
  webhook: ["url", "secret"],
};

function Form(props: FormProps<Item, Channel>) {
  const { type, url } = props.value;
  const stored = props.item?.type === type;
  const mailServers = useAll("connections").data?.filter(({ url }) => url.startsWith("smtp")) ?? [];
  return (
    <StructForm
      {...props}
      value={{ connection: "mail", language: "en", ...props.value }}
      struct="Channel"
      only={["type", ...OPTIONS[type], "language", "kinds", "approvers", "default", "summary_at", "timezone"]}
      hints={{
        type: choice(optionsOf(TYPES), true),
        language: {
          ...choice(optionsOf({ en: "English", zh: "中文" }), true),
          label: t("Language of its messages"),
          description: "",
        },
        to: { label: t("Recipients"), description: t("Separated by commas") },
        connection: {
          ...choice(
            mailServers.map(({ name }) => name),
            true,
          ),
          description: t("An SMTP connection"),
        },
        url: { ...secret({ stored, removable: false }), description: t("Stored encrypted and never shown again") },
        secret: {
          ...secret({}),
          label: t("Signing key"),
          description:
            stored && url
              ? t("A new URL drops the stored key, so give it again")
              : t("Signs each message. Empty keeps any that is stored"),
        },
        kinds: {
          label: t("Alerts that it carries"),
          description: "",
          render: ({ value, onChange, ...field }) => (
            <MultiSelect
              {...field}
              data={KIND_OPTIONS}
              placeholder={value ? "" : t("All")}
              value={(value as string[]) ?? []}
              onChange={(kinds) => onChange(kinds.length ? kinds : undefined)}
            />
          ),
        },
        approvers: { label: t("Approvers"), description: t("It also gets each approval that names one of these") },
        summary_at: { label: t("Send a summary of the day at"), description: t("Such as 07:00, for the next shift") },
        timezone: { label: t("Time zone"), description: t("Of the summary. The default is the server's") },
        default: { label: t("Serves every job that names no channels"), description: "" },
      }}
    />
  );
}

async function sendSample(name: string) {
  await api.post("channels/{name}/test", { path: { name } });
  return { ok: true, message: t("A sample alert was sent.") };
}

const delivery = ({ unsent, last_error }: Item) => (
  <>
    <Badge color={last_error ? "red" : unsent ? "yellow" : "teal"}>
      {unsent ? t("{count} unsent", { count: unsent }) : t("Nothing unsent")}
    </Badge>
    {last_error && (
      <Text size="sm" c="dimmed">
        {inWords({ code: last_error })}
      </Text>
    )}
  </>
);

const channels: Kind<Item, Channel> = {
  path: "channels",
  title: t("Alert channels"),
  refetchInterval: 3000,
  newLabel: t("New channel"),
  empty: {
    icon: IconBellRinging,
    title: t("No alert channels yet"),
    hint: t("A channel sends alerts by mail, DingTalk, WeCom, Slack or a webhook."),
  },
  role: "author",
  columns: [
    { label: t("Type"), cell: ({ type }) => TYPES[type] },
    { label: t("Serves"), cell: (item) => (item.default ? t("Jobs by default") : t("Jobs that name it")) },
    { label: t("Delivery"), width: "38%", cell: delivery },
  ],
  blank: { type: "mail", language },
  Form,
  withoutSecrets: (value) => omit(value, "url", "secret"),
  toBody: (value) =>
    omit(
      value,
      ...Object.values(OPTIONS)
        .flat()
        .filter((option) => !OPTIONS[value.type].includes(option)),
    ),
  removable: () => true,
  rowActions: ({ name }) => <TestButton name={name} role="author" attempt={() => sendSample(name)} />,
};

export default function Channels() {
  return <Collection kind={channels} />;
}
