import { Badge } from "@mantine/core";
import type { Schemas } from "@/api/client";
import { useAll } from "@/api/hooks";
import { t } from "@/i18n";
import { Collection } from "@/pages/collection/Collection";
import { choice, secret, StructForm } from "@/pages/collection/fields";
import { omit, type FormProps, type Kind } from "@/pages/collection/kind";

type Item = Schemas["ProjectItem"];
const ROOT = "root";

/** The projects under `parent`, depth first. One whose parent the user may not see is at the top. */
function tree(items: Item[], parent: string | null = null, depth = 0): [Item, number][] {
  const names = new Set(items.map(({ name }) => name));
  const children = items.filter((item) => (item.parent && names.has(item.parent) ? item.parent : null) === parent);
  children.sort((a, b) => Number(b.name === ROOT) - Number(a.name === ROOT));
  return children.flatMap((child) => [[child, depth], ...tree(items, child.name, depth + 1)]);
}

function Form(props: FormProps<Item, Schemas["Project"]>) {
  const { item } = props;
  const all = useAll("projects").data ?? [];
  const below = new Set(item ? tree(all, item.name).map(([each]) => each) : []);
  const parents = all.filter((each) => each.name !== item?.name && !below.has(each)).map(({ name }) => name);
  return (
    <StructForm
      {...props}
      struct="Project"
      only={["description", "parent", "addresses", "context_path", "pool", "signing_key"]}
      hints={{
        parent: {
          ...choice([...new Set([...parents, ...(item?.parent ? [item.parent] : [])])]),
          label: t("Parent project"),
          hidden: item?.name === ROOT,
        },
        addresses: { description: t("Base URLs, tried in order. Press Enter after each") },
        context_path: { description: t("Put between the address and a node's URL, such as /api") },
        signing_key: secret({ stored: item?.has_signing_key }),
      }}
    />
  );
}

const projects: Kind<Item, Schemas["Project"]> = {
  path: "projects",
  title: t("Projects"),
  newLabel: t("New project"),
  role: "author",
  projectOf: ({ name }) => name,
  columns: [
    { label: t("Description"), width: "28%", cell: (item) => item.description },
    {
      label: t("Addresses"),
      width: "34%",
      cell: (item) => item.addresses.map((address) => address + item.context_path).join("\n"),
    },
    { label: t("Pool"), cell: (item) => item.pool },
    { label: t("Signing key"), cell: (item) => item.has_signing_key && <Badge color="gray">{t("Stored")}</Badge> },
  ],
  blank: {},
  Form,
  withoutSecrets: (value) => ({
    ...omit(value, "signing_key"),
    addresses: value.addresses?.filter((address) => !address.includes("@")),
  }),
  removable: ({ name }) => name !== ROOT,
  arrange: (items) => new Map(tree(items)),
};

export default function Projects() {
  return <Collection kind={projects} />;
}
