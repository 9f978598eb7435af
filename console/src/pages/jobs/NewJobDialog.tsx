import { Select, Text, TextInput } from "@mantine/core";
import { useState } from "react";
import { api } from "@/api/client";
import { useAction } from "@/api/hooks";
import { t } from "@/i18n";
import { navigate } from "@/shell/location";
import { useRights } from "@/shell/session";
import { FormDialog } from "@/ui/controls";

/** With `copyOf`, the new job starts as a copy of that one. */
export function NewJobDialog({ copyOf, onClose }: { copyOf?: string; onClose: () => void }) {
  const [typed, setTyped] = useState("");
  const [description, setDescription] = useState("");
  const rights = useRights();
  const own = rights.everywhere("author") ? undefined : rights.projectsWith("author");
  const [chosen, setProject] = useState<string | null>();
  const project = chosen ?? own?.[0];
  const name = typed.trim();
  const create = useAction(
    async () => {
      if (copyOf) await api.post("jobs/{job}/copy", { path: { job: copyOf }, body: { name } });
      else
        await api.put("jobs/{job}", {
          path: { job: name },
          body: { description, project },
          headers: { "If-None-Match": "*" },
        });
    },
    { inline: true, onSuccess: () => navigate(`/jobs/${name}`) },
  );
  return (
    <FormDialog
      title={copyOf ? t("Copy {job}", { job: copyOf }) : t("New job")}
      submit={t("Create")}
      action={create}
      disabled={!name}
      onClose={onClose}
    >
      <TextInput
        data-autofocus
        required
        name="name"
        label={t("Name")}
        description={t("Letters, digits, - and _")}
        value={typed}
        onChange={(event) => setTyped(event.target.value)}
      />
      {copyOf ? (
        <Text size="sm" c="dimmed">
          {t("The copy's triggers are paused.")}
        </Text>
      ) : (
        <TextInput
          label={t("Description")}
          value={description}
          onChange={(event) => setDescription(event.target.value)}
        />
      )}
      {!copyOf && own && (
        <Select label={t("Project")} allowDeselect={false} data={own} value={project} onChange={setProject} />
      )}
    </FormDialog>
  );
}
