import { Badge } from "@mantine/core";
import { IconWebhook } from "@tabler/icons-react";
import type { Schemas } from "@/api/client";
import { t } from "@/i18n";
import { Collection } from "@/pages/collection/Collection";
import { secret, StructForm } from "@/pages/collection/fields";
import { omit, type FormProps, type Kind } from "@/pages/collection/kind";
import { JsonInput } from "@/ui/SchemaForm";
import { Trial } from "./Trial";

type Item = Schemas["WebhookItem"];
type Webhook = Schemas["Webhook"];

function Form(props: FormProps<Item, Webhook>) {
  return (
    <>
      <StructForm
        {...props}
        struct="Webhook"
        only={[
          "message",
          "key",
          "id",
          "business_date",
          "variables",
          "filter",
          "secret",
          "signature_header",
          "description",
        ]}
        hints={{
          message: {
            label: t("Name of the message"),
            description: t("This and the fields below may hold expressions over body, headers and query"),
          },
          id: { label: t("Event id") },
          variables: { render: (field) => <JsonInput {...field} placeholder='{"amount": "${body.amount}"}' /> },
          secret: secret({ stored: props.item?.has_secret }),
        }}
      />
      <Trial name={props.item?.name} webhook={props.value} />
    </>
  );
}

export const webhooks: Kind<Item, Webhook> = {
  path: "webhooks",
  title: t("Webhooks"),
  newLabel: t("New webhook"),
  empty: {
    icon: IconWebhook,
    title: t("No webhooks yet"),
    hint: t("A webhook is a URL that turns another system's own JSON, form or text into a message."),
  },
  role: "author",
  columns: [
    { label: t("Name of the message"), width: "25%", cell: ({ message }) => message },
    { label: t("Signature"), cell: ({ has_secret }) => has_secret && <Badge color="teal">{t("Checked")}</Badge> },
    { label: t("Description"), width: "40%", cell: ({ description }) => description },
  ],
  blank: { message: "" },
  Form,
  wide: true,
  withoutSecrets: (value) => omit(value, "secret", "url"),
  removable: () => true,
  href: (name) => `/webhooks/${encodeURIComponent(name)}`,
};

export default function Webhooks() {
  return <Collection kind={webhooks} />;
}
