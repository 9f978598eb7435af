import { TextInput } from "@mantine/core";
import { useState } from "react";
import { api, type Schemas } from "@/api/client";
import { useAction } from "@/api/hooks";
import { t } from "@/i18n";
import { FormDialog } from "@/ui/controls";
import { DateInput } from "@/ui/inputs";
import { JsonInput } from "@/ui/SchemaForm";

export function SendDialog({ to, onClose }: { to: { name: string; key: string }; onClose: () => void }) {
  const [name, setName] = useState(to.name);
  const [key, setKey] = useState(to.key);
  const [day, setDay] = useState("");
  const [variables, setVariables] = useState<unknown>();
  // Trying again after a lost reply must not send a second message.
  const [id] = useState(() => `console-${crypto.getRandomValues(new BigUint64Array(1))[0]}`);
  const body = { id, key, variables, business_date: day || undefined } as Schemas["MessageRequest"];
  const sending = useAction(() => api.post("messages/{name}", { path: { name: name.trim() }, body }), {
    inline: true,
    done: t("Sent"),
    onSuccess: onClose,
  });
  return (
    <FormDialog title={t("Send a message")} submit={t("Send")} action={sending} onClose={onClose}>
      <TextInput data-autofocus required label={t("Name")} value={name} onChange={(it) => setName(it.target.value)} />
      <TextInput label={t("Key")} value={key} onChange={(it) => setKey(it.target.value)} />
      <DateInput
        label={t("Business date")}
        description={t("If set, only runs of this date receive it")}
        value={day}
        onChange={setDay}
      />
      <JsonInput label={t("Variables")} placeholder='{"amount": 12.50}' value={variables} onChange={setVariables} />
    </FormDialog>
  );
}
