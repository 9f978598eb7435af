import { HighlightStyle, StreamLanguage, syntaxHighlighting } from "@codemirror/language";
import { Annotation, EditorState, StateEffect, type Extension } from "@codemirror/state";
import { EditorView, lineNumbers } from "@codemirror/view";
import { tags } from "@lezer/highlight";
import { minimalSetup } from "codemirror";
import { useEffect, useEffectEvent, useRef } from "react";
import type { CodeProps } from "./CodeEditor";

const shell = async () => StreamLanguage.define((await import("@codemirror/legacy-modes/mode/shell")).shell);
const LANGUAGES = new Map<string, () => Promise<Extension>>([
  ["sql", async () => (await import("@codemirror/lang-sql")).sql()],
  ["json", async () => (await import("@codemirror/lang-json")).json()],
  ["html", async () => (await import("@codemirror/lang-html")).html({ autoCloseTags: false })],
  ["python", async () => (await import("@codemirror/lang-python")).python()],
  ["javascript", async () => (await import("@codemirror/lang-javascript")).javascript()],
  ["groovy", async () => StreamLanguage.define((await import("@codemirror/legacy-modes/mode/groovy")).groovy)],
  ["perl", async () => StreamLanguage.define((await import("@codemirror/legacy-modes/mode/perl")).perl)],
  ["ruby", async () => StreamLanguage.define((await import("@codemirror/legacy-modes/mode/ruby")).ruby)],
  ["bash", shell],
  ["sh", shell],
]);

const ink = (name: string) => `var(--mantine-color-${name}-text)`;
const highlighting = HighlightStyle.define([
  { tag: [tags.keyword, tags.tagName], color: ink("violet") },
  { tag: [tags.string, tags.attributeValue], color: ink("teal") },
  { tag: [tags.number, tags.bool, tags.null, tags.atom], color: ink("orange") },
  { tag: [tags.propertyName, tags.attributeName, tags.standard(tags.variableName)], color: ink("blue") },
  { tag: [tags.comment, tags.meta], color: "var(--mantine-color-dimmed)" },
]);
const fromOutside = Annotation.define<boolean>();

export default function CodeMirror({
  label,
  value,
  onChange,
  language,
  readOnly,
  minHeight,
  maxHeight = 360,
}: CodeProps) {
  const host = useRef<HTMLDivElement>(null);
  const view = useRef<EditorView>(null);
  const changed = useEffectEvent((text: string) => onChange?.(text));
  const currentValue = useEffectEvent(() => value);

  useEffect(() => {
    const editor = new EditorView({
      parent: host.current!,
      doc: currentValue(),
      extensions: [
        minimalSetup,
        lineNumbers(),
        syntaxHighlighting(highlighting),
        EditorState.readOnly.of(!!readOnly),
        EditorView.lineWrapping,
        EditorView.contentAttributes.of({ "aria-label": label }),
        EditorView.updateListener.of((update) => {
          const typed = update.docChanged && !update.transactions.some((each) => each.annotation(fromOutside));
          if (typed) changed(update.state.doc.toString());
        }),
      ],
    });
    view.current = editor;
    void LANGUAGES.get(language ?? "")?.().then((mode) => {
      if (view.current === editor) editor.dispatch({ effects: StateEffect.appendConfig.of(mode) });
    });
    return () => editor.destroy();
  }, [label, language, readOnly]);

  useEffect(() => {
    const editor = view.current!;
    if (editor.state.doc.toString() === value) return;
    editor.dispatch({
      changes: { from: 0, to: editor.state.doc.length, insert: value },
      annotations: fromOutside.of(true),
    });
  }, [value]);

  return <div ref={host} style={{ minHeight, maxHeight }} />;
}
