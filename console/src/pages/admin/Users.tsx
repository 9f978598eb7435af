import { Text } from "@mantine/core";
import type { Schemas } from "@/api/client";
import { t } from "@/i18n";
import { Collection } from "@/pages/collection/Collection";
import { choice, secret, StructForm } from "@/pages/collection/fields";
import { omit, type FormProps, type Kind } from "@/pages/collection/kind";
import { TENANT_ROLE_NAMES, useSession } from "@/shell/session";
import { optionsOf } from "@/ui/inputs";
import { ENABLED_COLUMN } from "./Enabled";
import { grantInWords, GrantsInput } from "./Grants";

type Item = Schemas["UserView"];
type User = Schemas["UserRequest"];

const MAY: Record<Item["role"], string> = {
  none: t("Sees only the projects that it has a grant for"),
  viewer: t("Reads jobs, runs, logs and definitions"),
  auditor: t("Reads all that a viewer does, and the audit log"),
  operator: t("Reads all that a viewer does, and starts and steers runs"),
  author: t("Also changes definitions, and so can use any secret and run scripts"),
  admin: t("Also manages users and tokens, and reads the audit log"),
};

const SOURCES: Record<Item["source"], string> = { local: t("Local user"), ldap: "LDAP", oidc: "OpenID Connect" };

function Form(props: FormProps<Item, User>) {
  if (props.item && props.item.source !== "local")
    return (
      <>
        <Text size="sm" c="dimmed">
          {t("This user's name, groups and roles come from the directory.")}
        </Text>
        <Text size="sm" my="xs">
          {t("Groups")}: {props.item.groups.join(", ")}
        </Text>
        <StructForm {...props} struct="UserRequest" only={["enabled"]} />
      </>
    );
  return (
    <StructForm
      {...props}
      struct="UserRequest"
      only={["display_name", "role", "grants", "groups", "password", "enabled"]}
      hints={{
        role: { ...choice(optionsOf(TENANT_ROLE_NAMES), true), description: MAY[props.value.role ?? "viewer"] },
        grants: {
          label: t("Grants"),
          description: t("Each adds a role in one project and those below it"),
          render: (field) => <GrantsInput {...field} />,
        },
        groups: { label: t("Groups") },
        password: { ...secret({ stored: !!props.item, removable: false }), description: t("At least 8 characters") },
      }}
    />
  );
}

const users: Kind<Item, User> = {
  path: "users",
  title: t("Users"),
  newLabel: t("New user"),
  role: "admin",
  columns: [
    { label: t("Display name"), width: "35%", cell: (user) => user.display_name },
    {
      label: t("Role"),
      cell: (user) =>
        [
          ...(user.role === "none" && user.grants.length ? [] : [TENANT_ROLE_NAMES[user.role]]),
          ...user.grants.map(grantInWords),
        ].join(", "),
    },
    { label: t("Account"), cell: (user) => SOURCES[user.source] },
    ENABLED_COLUMN,
  ],
  blank: { role: "viewer", enabled: true },
  Form,
  withoutSecrets: (user) => omit(user, "password"),
  fromItem: (user) => omit(user, "name", "source"),
  toBody: (user) => ({ display_name: "", groups: [], ...user }),
};

export default function Users() {
  const me = useSession().name;
  return <Collection kind={{ ...users, removable: ({ name }) => name !== me }} />;
}
