import { Button, Group, Select, Text } from "@mantine/core";
import { IconCode } from "@tabler/icons-react";
import { useState } from "react";
import type { Schemas } from "@/api/client";
import { useGet } from "@/api/hooks";
import { t } from "@/i18n";
import { Collection } from "@/pages/collection/Collection";
import type { FormProps, Kind } from "@/pages/collection/kind";
import { CodeEditor } from "@/ui/CodeEditor";
import { Loaded } from "@/ui/states";
import { formatTime, Time } from "@/ui/time";

type Item = Schemas["SnippetItem"];
type Snippet = { text: string };

const LANGUAGES = ["sql", "python", "bash", "groovy", "javascript", "perl", "ruby", "json", "html"];
const LATEST = "latest";

function Form({ value, onChange, item, readOnly }: FormProps<Item, Snippet>) {
  const [language, setLanguage] = useState<string | null>(null);
  const [version, setVersion] = useState(LATEST);
  const earlier = useGet(
    "snippets/{name}",
    { path: { name: item?.name ?? "" }, query: { version: Number(version) } },
    { enabled: version !== LATEST },
  );
  const latest = item?.version ?? 0;
  const versions = Array.from({ length: latest }, (_, back) =>
    back
      ? { value: String(latest - back), label: `v${latest - back}` }
      : { value: LATEST, label: t("v{version} (latest)", { version: latest }) },
  );
  const editor = {
    label: t("Text"),
    language: language ?? undefined,
    minHeight: 340,
    maxHeight: "calc(100dvh - 260px)",
  };
  function restore(text: string) {
    onChange({ text });
    setVersion(LATEST);
  }
  return (
    <>
      <Group gap="xs">
        {item && (
          <Select
            w={160}
            label={t("Version")}
            allowDeselect={false}
            data={versions}
            value={version}
            onChange={(chosen) => setVersion(chosen!)}
          />
        )}
        <Select
          w={160}
          label={t("Highlighting")}
          placeholder={t("Plain text")}
          clearable
          data={LANGUAGES}
          value={language}
          onChange={setLanguage}
        />
      </Group>
      {version === LATEST ? (
        <CodeEditor {...editor} readOnly={readOnly} value={value.text} onChange={(text) => onChange({ text })} />
      ) : (
        <Loaded query={earlier}>
          {({ text, created_at, created_by }) => (
            <>
              <CodeEditor {...editor} readOnly value={text} />
              <Group justify="space-between">
                <Text size="sm" c="dimmed">
                  {t("Saved by {user} at {time}", { user: created_by, time: formatTime(created_at) })}
                </Text>
                {!readOnly && (
                  <Button variant="default" onClick={() => restore(text)}>
                    {t("Edit from this version")}
                  </Button>
                )}
              </Group>
            </>
          )}
        </Loaded>
      )}
    </>
  );
}

const snippets: Kind<Item, Snippet> = {
  path: "snippets",
  title: t("Snippets"),
  newLabel: t("New snippet"),
  empty: {
    icon: IconCode,
    title: t("No snippets yet"),
    hint: t("A snippet is a script or other text that jobs share. Each save is a new version."),
  },
  role: "author",
  columns: [
    { label: t("Version"), cell: ({ version }) => `v${version}` },
    { label: t("Saved at"), cell: ({ created_at }) => <Time at={created_at} /> },
    { label: t("Saved by"), width: "35%", cell: ({ created_by }) => created_by },
  ],
  blank: { text: "" },
  Form,
  wide: true,
  withoutSecrets: (value) => value,
  toBody: ({ text }) => ({ text }),
  removable: () => true,
};

export default function Snippets() {
  return <Collection kind={snippets} />;
}
