import { useAll } from "@/api/hooks";
import { t } from "@/i18n";
import { useRights } from "@/shell/session";
import { choice } from "./fields";
import type { Kind, Named } from "./kind";

/** Whether the user may create one of this kind, and which of them they may change. */
export function useEditing<Item extends Named, Value>({ role, projectOf }: Kind<Item, Value>) {
  const rights = useRights();
  return {
    canCreate: projectOf ? rights.somewhere(role) : rights.everywhere(role),
    canChange: (item?: Item) => rights.inProject(role, item && projectOf?.(item)),
  };
}

/** The field for the project that something belongs to. Only an author of the whole tenant may leave it empty. */
export function useOwnerField(current?: string | null) {
  const { everywhere, projectsWith } = useRights();
  const all = useAll("projects").data?.map(({ name }) => name) ?? [];
  const offered = everywhere("author") ? all : projectsWith("author");
  return {
    ...choice([...new Set([...offered, ...(current ? [current] : [])])], !everywhere("author")),
    label: t("Project"),
  };
}
