import { Button, Checkbox, Modal } from "@mantine/core";
import { IconArrowsMaximize } from "@tabler/icons-react";
import { useContext, useState } from "react";
import type { Schemas } from "@/api/client";
import { useAll } from "@/api/hooks";
import { nodeTypeOf } from "@/diagram/canvas";
import { lookOf } from "@/diagram/icons";
import { t } from "@/i18n";
import { CodeEditor } from "@/ui/CodeEditor";
import { IconButton } from "@/ui/controls";
import { labelOf, resolve, type Definitions, type JsonSchema } from "@/ui/schema";
import { formatDuration } from "@/ui/time";
import { AttemperInputs, delegateOf } from "./AttemperInputs";
import type { Editor } from "./editor";
import { Choice, LinesField, PanelContext, Section, TextField, useErrorAt, type TextProps } from "./fields";
import { LoadPreview } from "./LoadPreview";
import { PairsField } from "./PairsField";
import { TemplatePreview } from "./TemplatePreview";

const LANGUAGES = ["bash", "sh", "python", "groovy", "perl", "ruby", "cmd"];
const DATABASES = /^(postgres|mysql|oracle|mssql|sqlite)/;
const SCHEMES: Record<string, RegExp> = {
  sql: DATABASES,
  load: DATABASES,
  ftp: /^s?ftp/,
  mail: /^smtp/,
  http: /^http/,
};
/** A scriptTask holds these two in BPMN's own places. */
const SCRIPT_ATTRIBUTES: Record<string, string> = { language: "scriptFormat", source: "script" };
/** A type with more inputs than this shows the first few, and any up to its main text, and the rest on request. */
const MOST_SHOWN = 8;
const SHOWN_OF_MANY = 4;

/** A task's inputs, from its node type's schema. Each is kept as the text that the author wrote. */
export function TaskForm({ editor, types }: { editor: Editor; types: Schemas["NodeType"][] }) {
  const type = types.find((each) => each.type === nodeTypeOf(editor.model));
  const schema = (type?.inputs ?? {}) as JsonSchema & { $defs?: Definitions };
  const properties = schema.properties ?? {};
  const connections = useAll("connections", {}, { enabled: "connection" in properties }).data ?? [];
  const snippets = useAll("snippets", {}, { enabled: "snippet" in properties }).data ?? [];
  const options: Record<string, string[]> = {
    connection: connections.filter(({ url }) => SCHEMES[type?.type ?? ""]?.test(url) ?? true).map(({ name }) => name),
    ...(type?.type === "load" && {
      source: connections.filter(({ url }) => DATABASES.test(url)).map(({ name }) => name),
    }),
    snippet: snippets.map(({ name }) => name),
    language: LANGUAGES,
  };
  const errorAt = useErrorAt();
  const written = editor.entries("baton:Input").map(({ name }) => name);
  const binding = (name: string) =>
    editor.is("ScriptTask") && name in SCRIPT_ATTRIBUTES && !written.includes(name)
      ? editor.attribute(SCRIPT_ATTRIBUTES[name])
      : editor.input(name);

  function field(name: string) {
    const own = resolve(properties[name] ?? {}, schema.$defs);
    const syntax = own["x-syntax"] ?? "";
    const code = {
      sql: "sql",
      json: "json",
      template: type?.type === "mail" ? "html" : "text",
      literal: binding("language").value,
    }[syntax];
    const description = own.description
      ? t(own.description)
      : t("This node type has no such input. Empty it to remove it");
    const label = labelOf(name === "source" && type?.type !== "load" ? "script" : name);
    return (
      <InputField
        key={name}
        {...binding(name)}
        {...{ label, description, code }}
        required={schema.required?.includes(name)}
        schema={own}
        error={errorAt(name)}
        options={options[name]}
      />
    );
  }
  const names = Object.keys(properties);
  const mainText = names.findIndex((name) => properties[name]["x-multiline"]);
  const shown = names.length > MOST_SHOWN ? Math.max(SHOWN_OF_MANY, mainText + 1) : names.length;
  const offered = Object.fromEntries(types.map(({ type }) => [type, lookOf(type).label]));

  return (
    <>
      {!type && !delegateOf(editor.model) && (
        <Choice label={t("Node type")} required options={offered} {...editor.attribute("baton:type")} />
      )}
      {names.slice(0, shown).map(field)}
      {type?.type === "load" && !written.includes("source") && <LoadPreview editor={editor} />}
      {[...new Set(written)].filter((name) => !names.includes(name)).map(field)}
      {names.length > shown && (
        <Section title={t("More inputs")} open={names.slice(shown).some((name) => written.includes(name))}>
          {names.slice(shown).map(field)}
        </Section>
      )}
      <AttemperInputs editor={editor} />
      <Attempts editor={editor} timeoutMs={type?.timeout_ms} />
    </>
  );
}

type InputProps = TextProps & { label: string; schema: JsonSchema; code?: string; options?: string[] };

function InputField({ schema, code, options, ...field }: InputProps) {
  // Decided once, so that the field is not swapped while someone types in it.
  const [hasLines] = useState(field.value.includes("\n"));
  const placeholder = typeof schema.default === "object" ? "" : String(schema.default ?? "");
  if (schema.type === "boolean" && ["", "true", "false"].includes(field.value))
    return <Flag {...field} byDefault={!!schema.default} />;
  if (schema.enum)
    return (
      <Choice
        {...field}
        placeholder={placeholder}
        options={Object.fromEntries(schema.enum.map((each) => [each, each]))}
      />
    );
  if (schema.type === "object" && !schema["x-multiline"]) return <PairsField {...field} />;
  if (schema["x-multiline"] && code !== undefined)
    return <CodeField {...field} language={code} isTemplate={schema["x-syntax"] === "template"} />;
  if (schema["x-multiline"] || hasLines) return <LinesField {...field} />;
  return <TextField {...field} placeholder={placeholder} options={options ?? schema.examples?.map(String)} />;
}

function Flag({ value, onChange, byDefault = false, label, description }: TextProps & { byDefault?: boolean }) {
  const { readOnly } = useContext(PanelContext);
  const checked = value ? value === "true" : byDefault;
  return (
    <Checkbox
      {...{ label, description, checked }}
      disabled={readOnly}
      onChange={() => onChange(checked === byDefault ? String(!checked) : "")}
    />
  );
}

function CodeField({ isTemplate, ...field }: TextProps & { label: string; language: string; isTemplate: boolean }) {
  const { readOnly } = useContext(PanelContext);
  const [large, setLarge] = useState(false);
  return (
    <div className="code-field">
      <CodeEditor {...field} readOnly={readOnly} />
      <div className="code-field-tools">
        {isTemplate && (
          <Button variant="subtle" size="compact-sm" onClick={() => setLarge(true)}>
            {t("Preview")}
          </Button>
        )}
        <IconButton label={t("Enlarge")} icon={IconArrowsMaximize} onClick={() => setLarge(true)} />
      </div>
      {large && (
        <Modal opened size="1400px" title={field.label} onClose={() => setLarge(false)}>
          <div className="side-by-side stacks">
            <CodeEditor {...field} readOnly={readOnly} minHeight={480} maxHeight="70vh" />
            {isTemplate && <TemplatePreview template={field.value} html={field.language === "html"} />}
          </div>
        </Modal>
      )}
    </div>
  );
}

function Attempts({ editor, timeoutMs }: { editor: Editor; timeoutMs?: number | null }) {
  const errorAt = useErrorAt();
  const setting = (name: string) => ({ ...editor.attribute(`baton:${name}`), error: errorAt(`baton:${name}`) });
  const resources = useAll("resources").data?.map(({ name }) => name);
  const used = ["retries", "timeout", "idempotent", "onUnknown", "pool", "resources"].some(
    (name) => setting(name).value,
  );
  return (
    <Section title={t("Retries and limits")} open={used}>
      <div className="side-by-side">
        <TextField label={t("Retries")} placeholder="0" {...setting("retries")} />
        <TextField
          label={t("First delay")}
          placeholder="PT5S"
          options={["PT5S", "PT30S", "PT5M"]}
          {...setting("retryDelay")}
        />
        <TextField label={t("Backoff")} placeholder="2" {...setting("retryBackoff")} />
      </div>
      <TextField
        label={t("Timeout")}
        description={t("For one attempt. PT30S is 30 seconds, and PT1H30M an hour and a half")}
        placeholder={timeoutMs ? formatDuration(timeoutMs) : t("None")}
        options={["PT30S", "PT10M", "PT1H"]}
        {...setting("timeout")}
      />
      <Flag
        label={t("Safe to repeat")}
        description={t("Run it again if its outcome is lost")}
        {...setting("idempotent")}
      />
      <Choice
        label={t("If the outcome is lost")}
        placeholder={t("Wait for a person")}
        options={{ wait: t("Wait for a person"), fail: t("Fail") }}
        {...setting("onUnknown")}
      />
      <TextField label={t("Executor pool")} placeholder={t("The project's")} {...setting("pool")} />
      <TextField
        label={t("Resources")}
        description={t("It holds these while it runs. Put commas between them")}
        options={resources}
        {...setting("resources")}
      />
    </Section>
  );
}
