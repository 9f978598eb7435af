import type { Schemas } from "@/api/client";
import { t } from "@/i18n";
import { Collection } from "@/pages/collection/Collection";
import { choice, secret, StructForm } from "@/pages/collection/fields";
import { omit, type FormProps, type Kind } from "@/pages/collection/kind";
import { ROLE_NAMES, useSession, type Role } from "@/shell/session";
import { optionsOf } from "@/ui/inputs";
import { ENABLED_COLUMN } from "./Enabled";

type Item = Schemas["UserView"];
type User = Schemas["UserRequest"];

const MAY: Record<Role, string> = {
  viewer: t("Reads jobs, runs, logs and definitions"),
  auditor: t("Reads all that a viewer does, and the audit log"),
  operator: t("Reads all that a viewer does, and starts and steers runs"),
  author: t("Also changes definitions, and so can use any secret and run scripts"),
  admin: t("Also manages users and tokens, and reads the audit log"),
};

function Form(props: FormProps<Item, User>) {
  return (
    <StructForm
      {...props}
      struct="UserRequest"
      only={["display_name", "role", "password", "enabled"]}
      hints={{
        role: { ...choice(optionsOf(ROLE_NAMES), true), description: MAY[props.value.role ?? "viewer"] },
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
    { label: t("Role"), cell: (user) => ROLE_NAMES[user.role] },
    ENABLED_COLUMN,
  ],
  blank: { role: "viewer", enabled: true },
  Form,
  withoutSecrets: (user) => omit(user, "password"),
  fromItem: (user) => omit(user, "name"),
  toBody: (user) => ({ display_name: "", ...user }),
};

export default function Users() {
  const me = useSession().name;
  return <Collection kind={{ ...users, removable: ({ name }) => name !== me }} />;
}
